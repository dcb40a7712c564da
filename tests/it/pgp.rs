//! Encrypted and signed deliveries, made with the real gpg.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::*;

/// Key generation takes place at this time, so that a key that lasts a day has expired.
const LONG_AGO: &str = "--faked-system-time 20200101T000000";

fn bank() -> (Site, Gnupg) {
    let site = Site::new(&format!("originals = 'originals'\n{}", Gnupg::STEP));
    let gnupg = Gnupg::for_site(&site);
    (site, gnupg)
}

/// Fails if `secret` is in any file of these folders, or in the log.
#[track_caller]
pub fn assert_nowhere(site: &Site, secret: &str, folders: &[&str]) {
    let paths = folders.iter().chain(&["log"]).map(|folder| site.path(folder));
    let found = run(Command::new("grep").args(["-rlF", secret]).args(paths));
    assert_eq!((found.code, &*found.out), (1, ""));
}

#[track_caller]
fn assert_quarantined(site: &Site, name: &str, reason: &str, cause: &str) {
    let report = site.report(&format!("quarantine/{name}"));
    assert_eq!(report["delivery"]["reason"], reason, "{report}");
    assert_says(report.get("error").unwrap_or(&report["findings"][0])["message"].as_str().unwrap(), cause);
}

#[test]
#[ignore = "needs gnupg"]
fn every_usual_kind_of_message_is_opened() {
    let (site, gnupg) = bank();
    for name in ["next", "teller"] {
        gnupg.run(&format!("--quick-generate-key <{name}> rsa2048 sign,encr never"), "");
    }
    let copies: String = (0..5)
        .map(|number| {
            gnupg.run(&format!("--quick-generate-key <copy{number}> future-default default never"), "");
            format!("--recipient <copy{number}> ")
        })
        .collect();
    let (blind_first, blind_last) =
        (format!("--hidden-recipient <bank> {copies}"), format!("{copies} --hidden-recipient <bank>"));
    site.write("next.gpg", gnupg.run("--export-secret-keys <next>", ""));
    site.write("teller.gpg", gnupg.run("--export <teller>", ""));
    site.configure(
        "originals = 'originals'
         pgp = { key = ['ours.asc', 'next.gpg'], passphrase_file = 'passphrase', signed_by = ['bank.asc', 'teller.gpg'] }",
    );
    let kinds = [
        ("binary.csv.pgp", "ours", "bank", "--compress-algo none"),
        ("armored.csv.asc", "ours", "bank", "--armor"),
        ("bzip2.csv.GPG", "ours", "bank", "--compress-algo bzip2"),
        ("hidden.csv.gpg", "ours", "bank", "--throw-keyids"),
        ("blind.csv.gpg", "ours", "bank", "--hidden-recipient <bank>"),
        ("blind-first.csv.gpg", "ours", "bank", &blind_first),
        ("blind-last.csv.gpg", "ours", "bank", &blind_last),
        ("copied.csv.gpg", "ours", "bank", "--recipient <bank>"),
        ("rotated.csv.pgp", "next", "teller", "--compress-algo zip"),
    ];
    for (name, to, signer, options) in kinds {
        let arguments = format!("{options} --encrypt --recipient <{to}> --sign --local-user <{signer}>");
        site.deliver(name, gnupg.run(&arguments, good_csv(name)));
    }
    assert_eq!(site.once(), 0, "{}", site.read("log"));
    for (name, _, signer, _) in kinds {
        let path = format!("accepted/{}", &name[..name.len() - 4]);
        let report = site.report(&path);
        assert_eq!((site.read(&path), &report["signedBy"]), (good_csv(name), &json!(gnupg.fingerprint(signer))));
        assert_eq!(report["file"]["sha256"], sha256(std::fs::read(site.path("originals").join(name)).unwrap()));
    }
}

#[test]
#[ignore = "needs gnupg"]
fn a_wrong_signature_or_a_damaged_message_is_quarantined_unread() {
    let (site, gnupg) = bank();
    gnupg.run(&format!("{LONG_AGO} --quick-generate-key <old> ed25519 sign 1d"), "");
    for name in ["stranger", "thief"] {
        gnupg.run(&format!("--quick-generate-key <{name}> future-default default never"), "");
    }
    let text = bad_csv("SECRET") + &(0..9000).map(|id| format!("SECRET{id};x;y\n")).collect::<String>();
    let send = |options: &str| gnupg.run(&format!("--compress-algo none {options}"), &text);
    let signed_by = |signer| send(&format!("--encrypt --recipient <ours> --sign --local-user <{signer}>"));
    let expired = format!("{LONG_AGO} --ignore-time-conflict --ignore-valid-from --encrypt --recipient <ours>");
    let whole = signed_by("bank");
    let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat();
    let cases = [
        ("unsigned", send("--encrypt --recipient <ours>"), "signature", "is not signed"),
        ("stranger", signed_by("stranger"), "signature", "not among signed_by"),
        ("ourselves", signed_by("ours"), "signature", "not among signed_by"),
        ("expired", send(&format!("{expired} --sign --local-user <old>")), "signature", "has expired"),
        ("revoked", signed_by("thief"), "signature", "has been revoked"),
        ("cut", whole[..whole.len() / 2].to_vec(), "unreadable", "cut off"),
        ("cut-late", whole[..whole.len() - 5].to_vec(), "unreadable", "cut off"),
        ("flipped", flipped(whole.len() / 2), "unreadable", "damaged"),
        ("flipped-key", flipped(60), "unreadable", "damaged"),
        ("twice", [&whole[..], &whole].concat(), "unreadable", "damaged"),
        ("other-key", send("--encrypt --recipient <stranger>"), "unreadable", "another key"),
        (
            "hidden",
            send("--encrypt --throw-keyids --recipient <stranger> --recipient <ours> --sign --local-user <bank>"),
            "unreadable",
            "hides several",
        ),
        (
            "hidden-and-named",
            send(
                "--encrypt --recipient <thief> --hidden-recipient <stranger> --hidden-recipient <ours> --sign --local-user <bank>",
            ),
            "unreadable",
            "hides several",
        ),
        ("password", send("--symmetric"), "unreadable", "with a password"),
        ("plain", good_csv(1).into(), "unreadable", "no PGP message"),
    ];
    gnupg.revoke("thief");
    site.write("bank.asc", gnupg.run("--export <bank> <old> <thief>", ""));
    cases.iter().for_each(|(name, bytes, ..)| site.deliver(format!("{name}.pgp"), bytes));
    assert_eq!(site.once(), 1, "{}", site.read("log"));
    cases.iter().for_each(|(name, _, reason, cause)| assert_quarantined(&site, &format!("{name}.pgp"), reason, cause));
    assert_eq!(site.list("accepted"), [""; 0]);
    assert_nowhere(&site, "SECRET", &["quarantine", "state", "originals"]);
    assert_nowhere(&site, Gnupg::PASSPHRASE, &["quarantine", "state"]);
}

#[test]
#[ignore = "needs gnupg"]
fn quarantine_holds_only_the_delivered_bytes_until_a_release() {
    let (site, gnupg) = bank();
    site.deliver("bad.csv.pgp", gnupg.seal(bad_csv("SECRET")));
    site.once();
    assert_quarantined(&site, "bad.csv.pgp", "invalid", "line 2, column quantity");
    assert_eq!(site.list("accepted"), [""; 0]);
    assert_nowhere(&site, "SECRET", &["quarantine", "state"]);
    site.run(&["release", &site.last_id("delivery.quarantined"), "--reason", "agreed"]).ok();
    site.once();
    assert_eq!(
        (site.read("accepted/bad.csv"), site.list("originals")),
        (bad_csv("SECRET"), vec!["bad.csv.pgp".into()])
    );
}

#[test]
#[ignore = "needs gnupg"]
fn no_finding_quotes_an_encrypted_file() {
    let (site, gnupg) = bank();
    site.configure(&format!(
        "originals = 'originals'\n{}
         [[inbound.route]]\nmatch = '*.json'\nprofile = 'delivery.schema.json'
         [[inbound.route]]\nmatch = '*.xml'\nprofile = 'delivery.schema.json'
         verify = {{ run = ['sh', '-c', 'sed s/^/-:7:/ >&2; exit 1'] }}",
        Gnupg::STEP
    ));
    let files = [
        ("value.csv.pgp", bad_csv(1).replace("three", "SECRET"), "invalid", "column quantity: '***' is not an integer"),
        ("headless.csv.pgp", "SECRET;1;a@example.org\n".into(), "invalid", "the header is missing"),
        ("value.json.pgp", r#""SECRET""#.into(), "invalid", "***"),
        ("statement.xml.pgp", "<SECRET/>\n".into(), "refused", "line 7: the verify command refused"),
    ];
    files.iter().for_each(|(name, text, ..)| site.deliver(name, gnupg.seal(text)));
    site.once();
    files.iter().for_each(|(name, _, reason, cause)| assert_quarantined(&site, name, reason, cause));
    assert_nowhere(&site, "SECRET", &["quarantine", "state"]);
    let path = site.path("quarantine/value.csv.pgp");
    assert_says(site.run(&["validate", "--inbound", "acme", path.to_str().unwrap()]).out, "'SECRET'");
}

#[test]
#[ignore = "needs gnupg"]
fn rows_outside_a_signature_are_not_dropped() {
    let (site, gnupg) = bank();
    site.configure("originals = 'originals'\npgp = { signed_by = 'bank.asc' }");
    let signed = String::from_utf8(gnupg.run("--clearsign --local-user <bank>", good_csv(1))).unwrap();
    site.deliver("a.csv.asc", signed + "DEL-2;3;ops@example.org\n");
    let kinds = ["--armor", "--compress-algo zip", "--compress-algo zlib", "--compress-algo bzip2"];
    for (index, options) in kinds.iter().enumerate() {
        let signed = gnupg.run(&format!("--sign --local-user <bank> {options}"), good_csv(index));
        site.deliver(format!("one{index}.csv.pgp"), [&signed[..], &[0; 20]].concat());
        let first = signed.strip_suffix(b"-\n").map_or(signed.clone(), |unended| [unended, b"-"].concat());
        site.deliver(format!("two{index}.csv.pgp"), [first, signed].concat());
    }
    let armored = String::from_utf8(gnupg.run("--sign --local-user <bank> --armor", good_csv(1))).unwrap();
    site.deliver("unended.csv.asc", armored.replace("-----END PGP MESSAGE-----\n", "") + &armored);
    for header in [0xa8, 0xca] {
        let marked = [&[header, 3][..], b"PGP", &gnupg.run("--sign --local-user <bank>", good_csv(header))].concat();
        site.deliver(format!("marked{header}.csv.pgp"), &marked);
        site.deliver(format!("marked{header}-twice.csv.pgp"), marked.repeat(2));
    }
    site.once();
    for name in ["a.csv.asc", "unended.csv.asc", "marked168-twice.csv.pgp", "marked202-twice.csv.pgp"] {
        assert_quarantined(&site, name, "unreadable", "data before or after");
    }
    for header in [0xa8, 0xca] {
        assert_eq!(site.read(format!("accepted/marked{header}.csv")), good_csv(header));
    }
    for index in 0..kinds.len() {
        assert_eq!(site.read(format!("accepted/one{index}.csv")), good_csv(index));
        assert_quarantined(&site, &format!("two{index}.csv.pgp"), "unreadable", "data before or after");
    }
}

#[test]
#[ignore = "needs gnupg"]
fn the_same_content_encrypted_again_is_a_duplicate() {
    let (site, gnupg) = bank();
    for expected in [0, 1] {
        site.deliver("a.csv.pgp", gnupg.seal(good_csv(1)));
        assert_eq!(site.once(), expected);
    }
    assert_quarantined(&site, "a.csv.pgp", "duplicate", "");
}

#[test]
#[ignore = "needs gnupg"]
fn a_signed_file_needs_no_key_of_ours() {
    let (site, gnupg) = bank();
    site.configure("originals = 'originals'\npgp = { signed_by = 'bank.asc' }");
    let signed = String::from_utf8(gnupg.run("--clearsign --local-user <bank>", good_csv(1))).unwrap();
    site.deliver("a.csv.asc", &signed);
    site.deliver("forged.csv.asc", signed.replace(";3;", ";4;"));
    site.deliver("plain.csv", good_csv(2));
    site.once();
    assert_eq!(site.read("accepted/a.csv"), good_csv(1));
    assert_quarantined(&site, "forged.csv.asc", "signature", "has been changed");
    assert_quarantined(&site, "plain.csv", "signature", "not signed");
}

#[test]
#[ignore = "needs gnupg"]
fn a_wrong_passphrase_defers_and_fails_the_check() {
    let (site, gnupg) = bank();
    site.run(&["check"]).ok();
    site.write("passphrase", "guess\n");
    let checked = site.run(&["check"]);
    assert_ne!(checked.code, 0);
    assert_says(checked.out + &checked.err, "cannot be unlocked");
    site.deliver("a.csv.pgp", gnupg.seal(good_csv(1)));
    assert_eq!(site.once(), 2);
    assert_says(site.events("delivery.deferred").pop().unwrap(), "passphrase_file");
    site.write("passphrase", Gnupg::PASSPHRASE);
    assert_eq!(site.once(), 0);
    assert_eq!(site.read("accepted/a.csv"), good_csv(1));
}

#[test]
#[ignore = "needs gnupg"]
fn the_check_warns_of_a_key_that_soon_expires() {
    let (site, gnupg) = bank();
    for (lifetime, warns) in [("31d", false), ("29d", true)] {
        gnupg.run(&format!("--quick-set-expire {} {lifetime}", gnupg.fingerprint("bank")), "");
        site.write("bank.asc", gnupg.run("--export <bank>", ""));
        let checked = site.run(&["check"]).ok();
        assert_eq!((checked.out + &checked.err).contains("bank.asc expires on"), warns);
    }
}

#[test]
#[ignore = "needs gnupg"]
fn the_check_warns_of_a_passphrase_that_every_user_can_read() {
    let (site, _gnupg) = bank();
    let set_mode = |path, mode| std::fs::set_permissions(site.path(path), PermissionsExt::from_mode(mode)).unwrap();
    set_mode("", 0o755);
    set_mode("ours.asc", 0o600);
    for (mode, warns) in [(0o640, false), (0o644, true)] {
        set_mode("passphrase", mode);
        assert_eq!(site.run(&["check"]).ok().err.contains("every user can read"), warns);
    }
}

#[test]
#[ignore = "needs gnupg"]
fn kills_leave_no_plaintext_behind() {
    let (site, gnupg) = bank();
    let rows = "SECRET;1;a@example.org\n".repeat(20_000);
    let (mut random, mut mid_flight) = (fastrand::Rng::with_seed(1), 0);
    for round in 0..20 {
        site.deliver(format!("good{round:02}.csv.pgp"), gnupg.seal(good_csv(round) + &rows));
        site.deliver(format!("bad{round:02}.csv.pgp"), gnupg.seal(bad_csv(round) + &rows));
        let daemon = site.start();
        let has_staged_plaintext = || site.list("accepted").iter().any(|name| name.starts_with(".intaked-"));
        wait_until("work", || has_staged_plaintext() || site.path(format!("accepted/good{round:02}.csv")).exists());
        // The moment is the point of this test, so it is slept for.
        std::thread::sleep(std::time::Duration::from_millis(random.u64(..60)));
        drop(daemon);
        mid_flight += usize::from(has_staged_plaintext());
        assert_nowhere(&site, "SECRET", &["quarantine", "state", "originals"]);
        assert!(round % 2 == 0 || (0..2).any(|_| site.once() != 2));
    }
    let filed = (0..20).flat_map(|round| [format!("good{round:02}.csv"), format!("good{round:02}.csv.report.json")]);
    assert_eq!(site.list("accepted"), filed.collect::<Vec<_>>());
    (0..20).for_each(|round| _ = site.report(&format!("accepted/good{round:02}.csv")));
    assert_eq!((site.list("quarantine").len(), site.list("originals").len()), (40, 20));
    assert!(mid_flight > 0);
}
