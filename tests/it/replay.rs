//! `intaked replay`

use crate::support::*;

fn profile(least: u64, more: Value) -> String {
    let columns = json!([{ "name": "n", "type": "integer", "minimum": least }]);
    with(&with(&csv(columns), json!({ "fileNamePattern": "[a-z]+\\.(csv|dat)" })), more).to_string()
}

fn replay(site: &Site, profile: &str, more: &[&str]) -> Ran {
    site.run(&[&["replay", "--inbound", "acme", "--profile", site.path(profile).to_str().unwrap()], more].concat())
}

fn changes(summary: &Value) -> Vec<String> {
    let change =
        |change: &Value| format!("{} {} {}", change["file"], change["was"]["outcome"], change["now"]["outcome"]);
    let mut changes: Vec<_> =
        summary["changes"].as_array().unwrap().iter().map(|one| change(one).replace('"', "")).collect();
    changes.sort();
    changes
}

#[test]
fn it_lists_the_verdicts_that_would_change_and_moves_nothing() {
    let site = Site::new("profile = 'n.json'");
    site.write("n.json", profile(5, json!({})));
    for (name, n) in [("low.csv", 1), ("fair.csv", 5), ("high.csv", 9), ("taken.csv", 6), ("edited.csv", 7)] {
        site.deliver(name, format!("n\n{n}\n"));
    }
    site.once();
    // This one is stored with its id in its name, which the profile's pattern would refuse.
    site.deliver("high.csv", "n\n10\n");
    site.once();
    std::fs::remove_file(site.path("accepted/taken.csv")).unwrap();
    site.write("accepted/edited.csv", "n\n0\n");
    let stored = || ["accepted", "quarantine"].map(|folder| site.list(folder));
    let before = stored();

    assert_eq!(replay(&site, "n.json", &[]).ok().out, "4 files checked, 2 no longer stored; 0 verdicts would change\n");
    site.write("strict.json", profile(6, json!({})));
    let strict = replay(&site, "strict.json", &[]);
    assert_says(&strict.out, "line 2, column n: '5' is below the minimum 6");
    assert_eq!(strict.code, 1);
    site.write("lax.json", profile(0, json!({})));
    assert_eq!(changes(&replay(&site, "lax.json", &["--json"]).json()), ["low.csv quarantined accepted"]);
    assert_eq!(replay(&site, "lax.json", &["--json", "--since", "2999-01-01"]).ok().json()["checked"], 0);
    assert_eq!(stored(), before);

    // The old profile refused a released file, so refusing it again is no change.
    site.run(&["release", &site.last_id("delivery.quarantined"), "--reason", "agreed"]).ok();
    assert_eq!(replay(&site, "n.json", &["--json"]).ok().json()["checked"], 4);
}

#[test]
fn it_reads_originals_through_their_steps_and_keeps_to_the_profiles_route() {
    let site = Site::new(
        "originals = 'originals'
         [[inbound.route]]\nmatch = '*.dat'\nprofile = 'n.json'\nprepare = { run = ['tr', 'N', 'n'] }",
    );
    site.write("n.json", profile(5, json!({ "onInvalidRow": "reject" })));
    site.deliver("a.dat", "N\n1\n5\n9\n");
    site.deliver("b.csv", good_csv(1));
    site.once();
    site.write("next/n.json", profile(6, json!({ "onInvalidRow": "reject" })));
    let summary = replay(&site, "next/n.json", &["--json"]).json();
    assert_eq!((changes(&summary), &summary["checked"]), (vec!["a.dat partial partial".into()], &json!(1)));
    assert_eq!(summary["changes"][0]["now"]["rejectedRows"], 2);
}
