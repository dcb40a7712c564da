//! Fails, and crashes at, every file-system step in turn, also during recovery.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};

use super::fixture::{CODED, Fault, Fixture, GOOD, RECEIPTS};

/// Runs `case` for every `stride`th step until it returns `false`, and returns the number of steps that it reached.
fn each_step(stride: usize, mut case: impl FnMut(usize) -> bool) -> usize {
    (0..).step_by(stride).take_while(|&at| case(at)).count()
}

fn every_step_in_turn(across_mounts: bool) {
    for fault in [Fault::Failure, Fault::Crash] {
        let steps = each_step(1, |at| {
            let fixture = Fixture::new(across_mounts, RECEIPTS);
            let was_injected = fixture.run_daemon(Some(fault(at)), |_| ());
            // After a single failure, both deliveries reach the consumer without a restart. Only a ticket
            // that could not be removed needs one.
            assert!(matches!(fault(at), Fault::Crash(_)) || fixture.taken.borrow().len() == 2, "{:?}", fault(at));
            fixture.run_daemon(None, |_| ());
            fixture.assert_all_filed_once(fault(at));
            was_injected
        });
        assert!(steps > 100, "{steps}");
    }
}

#[test]
fn trouble_at_every_step_on_one_mount() {
    every_step_in_turn(false);
}

#[test]
fn trouble_at_every_step_across_mounts() {
    every_step_in_turn(true);
}

#[test]
fn trouble_at_every_step_leaves_a_steps_result_only_in_accepted() {
    for (fault, across_mounts) in [(Fault::Failure as fn(_) -> _, false), (Fault::Crash, false), (Fault::Crash, true)] {
        let steps = each_step(1, |at| {
            let fixture = Fixture::with(across_mounts, RECEIPTS, &[("good.csv.pgp", CODED), ("bad.csv.pgp", "N\nx\n")]);
            let was_injected = fixture.run_daemon(Some(fault(at)), |_| ());
            fixture.run_daemon(None, |_| ());
            let paths = &fixture.inbound.paths;
            let work = paths.quarantine.join(".intaked-work-a");
            let folders = [&paths.accepted, paths.originals.as_ref().unwrap(), &paths.quarantine, &work];
            let expected = [
                "good.csv.report.json",
                "good.csv.pgp good.csv.pgp.sha256",
                ".intaked-work-a bad.csv.pgp bad.csv.pgp.report.json bad.csv.pgp.sha256",
                "",
            ];
            assert_eq!(folders.map(|folder| fixture.names(folder).join(" ")), expected, "{:?}", fault(at));
            assert_eq!(*fixture.taken.borrow(), [("good.csv".into(), "n\n3\n".into())], "{:?}", fault(at));
            assert_eq!(fs::read_to_string(folders[2].join("bad.csv.pgp")).unwrap(), "N\nx\n");
            was_injected
        });
        assert!(steps > 50, "{steps}");
    }
}

/// Its time grows with the square of the steps, so only a run with a `stride` can afford receipts.
fn every_step_of_recovery(across_mounts: bool, keys: &str, stride: usize) {
    each_step(stride, |first| {
        let mut crashed = false;
        for fault in [Fault::Failure, Fault::CrashAtChange] {
            each_step(1, |second| {
                let fixture = Fixture::new(across_mounts, keys);
                crashed = fixture.run_daemon(Some(Fault::CrashAtChange(first)), |_| ());
                let was_injected = fixture.run_daemon(Some(fault(second)), |_| ());
                fixture.run_daemon(None, |_| ());
                fixture.assert_all_filed_once((first, fault(second)));
                was_injected
            });
        }
        crashed
    });
}

#[test]
fn trouble_at_every_step_of_some_recoveries() {
    every_step_of_recovery(false, RECEIPTS, 23);
}

#[test]
#[ignore = "slow"]
fn trouble_at_every_step_of_every_recovery_on_one_mount() {
    every_step_of_recovery(false, "", 1);
}

#[test]
#[ignore = "slow"]
fn trouble_at_every_step_of_every_recovery_across_mounts() {
    every_step_of_recovery(true, "", 1);
}

#[test]
fn a_series_moves_on_exactly_once_after_trouble_at_any_step() {
    for fault in [Fault::Failure, Fault::Crash] {
        let steps = each_step(1, |at| {
            let fixture =
                Fixture::with(false, RECEIPTS, &[("s1.csv", GOOD), ("s2.csv", "n\n2\n"), ("s2b.csv", "n\n3\n")]);
            let was_injected = fixture.run_daemon(Some(fault(at)), |_| ());
            fixture.run_daemon(None, |_| ());
            let numbers: Vec<_> = fixture.taken.borrow().iter().map(|(name, _)| name[..2].to_owned()).collect();
            assert_eq!(numbers, ["s1", "s2"], "{:?}", fault(at));
            assert_eq!(fixture.ledger.recent_volumes("a", "s*", 9).unwrap().len(), 2, "{:?}", fault(at));
            assert_eq!(fixture.ledger.series_position("a", "s*").unwrap().unwrap().next, 3, "{:?}", fault(at));
            was_injected
        });
        assert!(steps > 100, "{steps}");
    }
}

/// Runs `act` once, just before the plan is carried out.
fn before_publishing(fixture: &Fixture, act: impl Fn(&Path) + 'static) -> impl Fn(&str) + 'static {
    let work: PathBuf = fixture.inbound.paths.quarantine.join(".intaked-work-a");
    let accepted = fixture.inbound.paths.accepted.clone();
    let is_done = Cell::new(false);
    move |verb| {
        let has_plan = || {
            work.read_dir()
                .unwrap()
                .any(|entry| fs::read_to_string(entry.unwrap().path()).unwrap().contains("\"plan\""))
        };
        if verb == "move" && !is_done.get() && has_plan() {
            is_done.set(true);
            act(&accepted);
        }
    }
}

#[test]
fn a_name_that_a_stranger_takes_at_the_last_moment_is_not_overwritten() {
    each_step(1, |at| {
        let fixture = Fixture::new(false, RECEIPTS);
        let was_injected = fixture.run_daemon(
            Some(Fault::Crash(at)),
            before_publishing(&fixture, |accepted| fs::create_dir(accepted.join("good.csv")).unwrap()),
        );
        fixture.run_daemon(None, |_| ());
        let has_stranger = fixture.inbound.paths.accepted.join("good.csv").is_dir();
        let taken = fixture.taken.borrow();
        let names = fixture.names(&fixture.inbound.paths.accepted);
        let good: Vec<_> = taken.iter().filter(|(_, bytes)| bytes == GOOD).map(|(name, _)| name).collect();
        assert!(good.len() == 1 && (good[0] == "good.csv") != has_stranger, "{at}: {taken:?}");
        assert_eq!(
            names.iter().filter(|name| name.ends_with(".json") || name.ends_with(".tmp")).count(),
            2,
            "{at}: {names:?}"
        );
        assert!(was_injected || has_stranger);
        was_injected
    });
}

#[test]
fn staged_copies_that_go_with_their_folder_are_not_taken_for_published() {
    let fixture = Fixture::new(true, RECEIPTS);
    let replace = |accepted: &Path| fs::remove_dir_all(accepted).and_then(|()| fs::create_dir(accepted)).unwrap();
    fixture.run_daemon(None, before_publishing(&fixture, replace));
    assert_eq!(fixture.taken.borrow().len(), 2);
}

#[test]
fn a_staged_copy_that_is_swept_away_is_not_taken_for_published() {
    let fixture = Fixture::new(true, RECEIPTS);
    let sweep = |accepted: &Path| {
        accepted.read_dir().unwrap().for_each(|entry| fs::remove_file(entry.unwrap().path()).unwrap())
    };
    fixture.run_daemon(None, before_publishing(&fixture, sweep));
    assert_eq!(fixture.taken.borrow().len(), 2);
}
