//! `prepare`, `verify` and the format `any`.

use crate::support::*;

fn site_with(steps: &str) -> Site {
    let site = Site::new(&format!("originals = 'originals'\n{steps}"));
    site.write("any.json", r#"{ "format": "any" }"#);
    site
}

fn shell_step(key: &str, script: &str, more: &str) -> String {
    format!("{key} = {{ run = ['sh', '-c', {script:?}]{more} }}")
}

#[test]
fn what_prepare_prints_is_checked_and_filed() {
    let site = site_with("prepare = { run = ['tr', '|', ';'] }");
    let delivered = good_csv(1).replace(';', "|");
    site.deliver("a.csv", &delivered);
    site.deliver("b.csv", bad_csv(1).replace(';', "|"));
    assert_eq!(site.once(), 1);
    let report = site.report("accepted/a.csv");
    assert_eq!((site.read("accepted/a.csv"), site.read("originals/a.csv")), (good_csv(1), delivered.clone()));
    assert_eq!(report["file"]["sha256"], sha256(delivered));
    assert_eq!(site.report("quarantine/b.csv")["findings"][0]["keyword"], "type");
    assert_eq!(site.list("accepted"), ["a.csv", "a.csv.report.json"]);

    let path = site.path("originals/a.csv");
    let by_hand = site.run(&["validate", "--inbound", "acme", "--report", "json", path.to_str().unwrap()]).ok().json();
    assert_eq!((&by_hand["content"], &by_hand["records"]), (&report["content"], &report["records"]));
}

#[test]
fn each_line_of_a_refusal_is_a_finding() {
    let script = r#"printf 'doc:12: too late\n\033[2Jwiped\n' >&2; exit 3"#;
    let site = site_with(&format!("profile = 'any.json'\n{}", shell_step("verify", script, ", refuse = [3]")));
    site.deliver("a.bin", [0, 159, 146, 150]);
    assert_eq!(site.once(), 1);
    let report = site.report("quarantine/a.bin");
    let findings = &report["findings"];
    assert_eq!((&report["delivery"]["reason"], &report["findingCount"]), (&json!("refused"), &json!(2)));
    assert_eq!((&findings[0]["keyword"], &findings[0]["line"]), (&json!("verify"), &json!(12)));
    assert!(findings[1].get("line").is_none() && !findings[1]["message"].as_str().unwrap().contains('\x1b'));
    assert!(!site.read("log").contains("too late"));

    site.run(&["release", &site.last_id("delivery.quarantined"), "--reason", "agreed"]).ok();
    site.once();
    assert_eq!(site.report("accepted/a.bin")["file"]["size"], 4);
}

#[test]
fn any_other_failure_defers() {
    for (step, cause) in [
        (shell_step("verify", "echo SECRET >&2; exit 2", ""), "exit status: 2"),
        (shell_step("prepare", "kill -9 $$", ""), "SIGKILL"),
        (shell_step("prepare", "echo $$ >pid; exec sleep 600", ", timeout = '300ms'"), "timed out"),
        ("verify = { run = ['./missing'] }".to_owned(), "cannot run"),
    ] {
        let site = site_with(&step);
        site.deliver("a.csv", good_csv(1));
        assert_eq!(site.once(), 2, "{step}");
        assert_says(site.events("delivery.deferred").pop().unwrap(), cause);
        assert!(!site.read("log").contains("SECRET"));
        assert!(!step.contains("pid") || !std::path::Path::new("/proc").join(site.read("pid").trim()).exists());
        site.configure("originals = 'originals'");
        assert_eq!(site.once(), 0);
        assert_eq!(site.list("accepted"), ["a.csv", "a.csv.report.json"]);
    }
}

#[test]
fn a_steps_output_is_bounded() {
    let site = site_with("max_size = '1MB'\nprepare = { run = ['yes'] }");
    site.deliver("a.csv", good_csv(1));
    assert_eq!(site.once(), 1);
    assert_eq!(site.report("quarantine/a.csv")["error"]["kind"], "limit");

    let site = site_with(&shell_step("verify", "yes wrong | head -n 500000 >&2; exit 1", ""));
    site.deliver("a.csv", good_csv(1));
    site.once();
    let report = site.report("quarantine/a.csv");
    assert_eq!((report["findings"].as_array().unwrap().len(), &report["findingCount"]), (1000, &json!(500_000)));
}

#[test]
fn a_route_has_steps_of_its_own() {
    let site = site_with(
        "verify = { run = ['grep', '-q', 'DEL-1'] }
         [[inbound.route]]\nmatch = '*.txt'\nprofile = 'any.json'\nverify = { run = ['grep', '-q', 'hello'] }",
    );
    for (name, text) in [("a.csv", &*good_csv(1)), ("b.csv", &good_csv(2)), ("c.txt", "hello"), ("d.txt", "DEL-1")] {
        site.deliver(name, text);
    }
    site.once();
    assert_eq!(site.list("accepted"), ["a.csv", "a.csv.report.json", "c.txt", "c.txt.report.json"]);
    assert_eq!(site.list("originals"), [""; 0]);
}

#[test]
fn the_check_names_a_missing_program_and_missing_originals() {
    for (site, problem) in [
        (site_with("verify = { run = ['no-such-program'] }"), "no-such-program"),
        (Site::new("prepare = { run = ['cat'] }"), "originals"),
    ] {
        let checked = site.run(&["check"]);
        assert_ne!(checked.code, 0);
        assert_says(checked.out + &checked.err, problem);
    }
}

#[test]
fn an_archive_packed_again_is_a_duplicate() {
    let site = Site::new("");
    for (member, expected) in [("monday.csv", 0), ("tuesday.csv", 1)] {
        site.deliver("a.zip", zip(&[(member, good_csv(1))]));
        assert_eq!(site.once(), expected);
    }
    assert_eq!(site.report("quarantine/a.zip")["delivery"]["reason"], "duplicate");
}

#[test]
#[ignore = "needs xmllint and zstd"]
fn the_documented_recipes_work() {
    let page = std::fs::read_to_string(project("docs/steps.md")).unwrap();
    let site = site_with(page.split_once("```toml statements.toml\n").unwrap().1.split_once("```").unwrap().0);
    let schema = r#"<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="sum" type="decimal"/></schema>"#;
    site.write("camt.xsd", schema);
    site.write("secret", "12");
    for (name, xml) in [
        ("good", "<sum>1.5</sum>"),
        ("wrong", "<?xml version='1.0'?>\n\n<sum>much</sum>"),
        ("cut", "<sum>1."),
        ("empty", ""),
        ("entity", "<!DOCTYPE sum [<!ENTITY e SYSTEM 'secret'>]><sum>&e;</sum>"),
    ] {
        site.deliver(format!("{name}.xml"), xml);
    }
    site.write("a.csv", good_csv(1));
    crate::docs::shell("zstd -q a.csv -o in/a.csv.zst && head -c 30 in/a.csv.zst >in/cut.csv.zst", &site.path("")).ok();
    assert_eq!(site.once(), 1, "{}", site.read("log"));
    assert_eq!(site.list("accepted"), ["a.csv.zst", "a.csv.zst.report.json", "good.xml", "good.xml.report.json"]);
    assert_eq!(site.read("accepted/a.csv.zst"), good_csv(1));
    assert!(site.events("delivery.quarantined").iter().all(|event| event["reason"] == "refused"));
    assert_eq!(site.report("quarantine/wrong.xml")["findings"][0]["line"], 3);

    site.write("camt.xsd", "<schema");
    site.deliver("later.xml", "<sum>2</sum>");
    assert_eq!(site.once(), 2);
}
