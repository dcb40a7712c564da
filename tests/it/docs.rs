//! The docs' commands, configs, profiles and examples are run.

use std::path::Path;
use std::process::Command;

use crate::support::*;

/// Runs `script` in `folder`, with the binary under test as `intaked`.
pub fn shell(script: &str, folder: &Path) -> Ran {
    let binaries = Path::new(env!("CARGO_BIN_EXE_intaked")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    run(Command::new("sh").args(["-c", script]).current_dir(folder).env("PATH", path).env_remove("INTAKED_CONFIG"))
}

fn pages() -> Vec<(String, String)> {
    let paths = project("docs").read_dir().unwrap().map(|entry| entry.unwrap().path()).chain([project("README.md")]);
    paths
        .filter(|path| path.extension() == Some("md".as_ref()))
        .map(|path| (path.file_name().unwrap().to_str().unwrap().to_owned(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

/// Each fenced block's language, file name and text.
fn blocks(page: &str) -> Vec<(&str, &str, &str)> {
    let block = |fenced| {
        let (info, text) = str::split_once(fenced, '\n').unwrap();
        let (language, name) = info.split_once(' ').unwrap_or((info, ""));
        (language, name, text)
    };
    page.split("```").skip(1).step_by(2).map(block).collect()
}

/// A block with a name is a file. The `sh` blocks of a page run as one script, and every line of
/// its `text` blocks must be among what that prints.
#[test]
fn each_pages_commands_print_what_it_says() {
    for (name, page) in pages() {
        let (site, blocks) = (Site::new(""), blocks(&page));
        run(Command::new("cp").arg("-r").args(["config", "fixtures"].map(project)).arg(site.path(""))).ok();
        blocks.iter().filter(|(_, name, _)| !name.is_empty()).for_each(|(_, name, text)| site.write(name, text));
        let all = |wanted| {
            blocks.iter().filter(|(language, ..)| *language == wanted).map(|(.., text)| *text).collect::<String>()
        };
        let ran = shell(&format!("set -e\n{}", all("sh")), &site.path("")).ok();
        for line in all("text").lines() {
            assert!(ran.out.lines().any(|printed| printed == line), "{name}: {line:?} is not in\n{}", ran.out);
        }
        for (language, _, text) in blocks.iter().filter(|(_, name, _)| name.is_empty()) {
            match *language {
                "toml" => site.write("intaked.toml", text),
                "json" if text.contains("\"findings\"") => {
                    _ = serde_json::from_str::<intaked::report::Report>(text).unwrap()
                }
                "json" => _ = intaked::Profile::from_text(site.path("example"), text).unwrap(),
                _ => continue,
            }
            site.run(&["check"]).ok();
        }
    }
}

#[test]
fn the_readmes_daemon_files_the_file_that_it_shows() {
    let (readme, site) = (std::fs::read_to_string(project("README.md")).unwrap(), Site::new(""));
    run(Command::new("cp").arg("-r").args(["config", "fixtures"].map(project)).arg(site.path(""))).ok();
    // The reader's own daemon may have the console's port.
    site.write("config/intaked.toml", site.read("config/intaked.toml").replace("9848", &free_port().to_string()));
    let command = |start: &str| readme.lines().find_map(|line| line.strip_prefix(start)).unwrap();
    let arguments = command("$ cargo run --release -- ").split(' ');
    let _daemon = Daemon(
        intaked().args(arguments).current_dir(site.path("")).stderr(std::process::Stdio::null()).spawn().unwrap(),
    );
    wait_until("its folders", || site.path("var/acme/inbound").exists());
    shell(&format!("cp {}", command("$ cp ")), &site.path("")).ok();
    let filed = "var/acme/quarantine/invalid-values.csv";
    wait_until("the filed delivery", || site.path(filed).exists());

    let listing = shell(&format!("ls {}", command("$ ls ")), &site.path("")).ok().out;
    assert_says(&readme, &format!("{}\n{listing}$ ", command("$ ls ")));
    let validate = command("$ target/release/");
    let printed = shell(validate, &site.path("")).out;
    assert_says(&readme, &format!("{validate}\n{printed}```"));

    let report = shell(&format!("cat {filed}.report.json"), &site.path("")).ok().json();
    assert_eq!(report["findingCount"], 3);
    for finding in report["findings"].as_array().unwrap() {
        assert_says(&printed, finding["message"].as_str().unwrap());
    }
}

#[test]
fn each_row_of_the_rule_tables_holds() {
    let page = std::fs::read_to_string(project("docs/rules.md")).unwrap();
    let tables = page.split_once("## The rules").unwrap().1.split_once("## Rejected").unwrap().0;
    let mut rules = std::collections::HashSet::new();
    for row in tables.lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<_> = row.split('|').map(|cell| cell.trim().replace('`', "")).collect();
        let action = with(&serde_json::from_str(&format!("{{{}}}", cells[2])).unwrap(), json!({ "rule": cells[1] }));
        let checked = convert(
            &csv(json!([{ "name": "k" }, { "name": "v", "actions": [action] }])),
            format!("k;v\n10;{}\n", cells[3]),
        );
        let result =
            checked.rows().first().map_or("**fails**".into(), |row| row["v"].as_str().unwrap_or_default().to_owned());
        assert_eq!(result + if checked.report["warningCount"] == 1 { " ⚠" } else { "" }, cells[4], "{row}");
        rules.insert(cells[1].clone());
    }
    assert_eq!(rules.len(), 27);
}

#[test]
fn every_event_is_documented_and_every_link_leads_somewhere() {
    let events = regex::Regex::new(r#""((?:daemon|delivery|inbound|hook|ledger)\.[a-z_]+)""#).unwrap();
    let (catalogue, page) = (
        std::fs::read_to_string(project("src/telemetry/event.rs")).unwrap(),
        std::fs::read_to_string(project("docs/reports.md")).unwrap(),
    );
    assert_eq!(
        events.captures_iter(&catalogue).map(|event| assert_says(&page, &format!("`{}`", &event[1]))).count(),
        25
    );
    let links = regex::Regex::new(r"\]\(([^):#]+)[#)]").unwrap();
    for (name, page) in pages() {
        for link in links.captures_iter(&page) {
            assert!(
                project(if name == "README.md" { "" } else { "docs" }).join(&link[1]).exists(),
                "{name}: {}",
                &link[1]
            );
        }
    }
}
