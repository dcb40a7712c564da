//! Receipts: what the sender is told, and how it gets to them.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

/// The text of the receipt that `validate` prints, with each bad cell in brackets.
fn receipt(profile: &Value, name: &str, data: impl AsRef<[u8]>) -> String {
    let site = Site::new("");
    site.write("profile.json", profile.to_string());
    site.write(name, data);
    let page =
        run(intaked().current_dir(site.path("")).args(["validate", "-p", "profile.json", "--report", "html", name]))
            .out;
    assert!(
        !["<script", "href=", "src=", "url(", "http:", "https:"].iter().any(|outside| page.contains(outside)),
        "{page}"
    );
    let body = page.split_once("<body>").unwrap().1.replace("<mark>", "[").replace("</mark>", "]");
    let text = regex::Regex::new(r"(<[^>]*>|\s)+").unwrap().replace_all(&body, " ").into_owned();
    text.replace("&#39;", "'").replace("&#34;", "\"")
}

fn problems(site: &Site, name: &str) -> Vec<Vec<String>> {
    let text = site.read(format!("outbox/{name}.problems.csv"));
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).from_reader(text.strip_prefix('\u{feff}').unwrap().as_bytes());
    reader.deserialize().map(Result::unwrap).collect()
}

#[test]
fn problems_are_grouped_and_worded_for_the_sender() {
    let columns = json!([
        { "name": "id", "pattern": "[A-Z]\\d", "description": "A letter and a digit." },
        { "name": "n", "type": "decimal", "minimum": 1 },
        { "name": "day", "type": "date", "message": "Write the day of the order." },
    ]);
    let checks = json!([{ "name": "rule7", "when": { "id": { "const": "Z9" } }, "then": { "n": { "maximum": 5 } } }]);
    let profile = with(&csv(columns), json!({ "checks": checks, "onInvalidRow": "reject", "maxInvalid": 1 }));
    let data = format!("id;n;day\nx;1,5;04.01.2027\nZ9;6;\nA1;N/A;\nA1;1;2;3\n{}", "A1;0;\n".repeat(1500));
    let text = receipt(&profile, "a.csv", &data);
    for words in [
        "a.csv has 1,507 problems.",
        "n 1,500× Expected: a number, at least 1. Line 6 '0' is below the minimum 1.",
        "… and 1,497 more.",
        "id 1× A letter and a digit. Line 2 'x' is not in the expected form.",
        "'1,5' is not a decimal number; it has a decimal comma in place of a point.",
        "if id is 'Z9', then n is at most 5",
        "2 [x] A letter and a digit. [1,5]",
        "[04.01.2027] Write the day of the order.",
        "5 [A1;1;2;3] The row has 4 fields instead of 3",
        "more than we can leave out",
        &sha256(&data),
    ] {
        assert_says(&text, words);
    }
    for ours in ["[A-Z]", "state ", "profile", "maxInvalid", "missingValues", "decimalSeparator", "rule7"] {
        assert!(!text.contains(ours), "{ours}: {text}");
    }
}

#[test]
fn no_name_or_value_is_taken_for_advice() {
    let profile =
        with(&csv(json!([{ "name": "country" }, { "name": "state" }])), json!({ "uniqueBy": ["country", "state"] }));
    let text = receipt(&profile, "a.csv", format!("country;state\n{}", "US;\"x; state the profile\"\n".repeat(2)));
    assert_says(&text, "Line 3 Country, state ");
    assert_says(&text, "x; state the profile' ");
}

#[test]
fn an_authors_words_take_the_place_of_any_pattern() {
    let columns = json!([{ "name": "k" }, { "name": "v", "message": "Three digits, please." }]);
    let checks =
        json!([{ "name": "us", "when": { "k": { "const": "US" } }, "then": { "v": { "pattern": "[0-9]{3}" } } }]);
    let schema = json!({ "properties": {
        "a": { "pattern": "^[0-9]{3}$", "description": "Three digits, please." },
        "b": { "type": "string", "nullable": true },
        "c": { "anyOf": [{ "required": ["x"] }, { "type": "string" }] },
    } });
    for text in [
        receipt(&with(&csv(columns), json!({ "checks": checks })), "a.csv", "k;v\nUS;a\n"),
        receipt(&schema, "a.json", r#"{ "a": "x", "b": null, "c": {} }"#),
    ] {
        assert_says(&text, "Three digits, please.");
        assert!(!["[0-9]", "OpenAPI", "anyOf", "(required)"].iter().any(|ours| text.contains(ours)), "{text}");
    }
}

#[test]
fn each_member_of_a_set_has_its_own_counts() {
    let members = json!([{ "match": "o*.csv", "profile": csv(json!([{ "name": "n", "type": "integer" }])) }]);
    let bad = format!("n\n{}", "x\n".repeat(900));
    let archive = zip(&[("o1.csv", &*bad), ("o2.csv", &bad), ("z.txt", "junk")]);
    let text = receipt(&json!({ "format": "set", "members": members }), "a.zip", archive);
    for words in ["o1.csv: n 900×", "o2.csv: n 900×", "z.txt: The file 1×"] {
        assert_says(&text, words);
    }
}

#[test]
fn a_retry_speaks_of_its_own_rows_and_leaves_a_later_receipt_alone() {
    let site = Site::new("profile = 'p.json'\nreceipts = 'outbox'\noriginals = 'originals'");
    let write_profile = |minimum: u32| {
        let profile = csv(json!([{ "name": "n", "type": "integer", "minimum": minimum }]));
        site.write("p.json", with(&profile, json!({ "onInvalidRow": "reject", "maxInvalid": 2 })).to_string());
    };
    write_profile(3);
    for rows in ["n\n1\n2\n3\n", "n\n4\n"] {
        site.deliver("a.csv", rows);
        site.once();
    }
    write_profile(2);
    let retried = site.run(&["retry", &site.last_id("delivery.partial"), "--json"]).json();
    let own = site.read(format!("outbox/{}", retried["delivery"]["receipt"].as_str().unwrap()));
    assert_says(own, "We checked again the 2 rows that we had left out of a.csv, and accepted 1.");
    assert_says(site.read("outbox/a.csv.receipt.html"), "We accepted a.csv, with 1 record.");
}

#[test]
fn receipts_go_into_no_folder_of_another_inbound() {
    let other = "name = 'b'\npath = 'b'\naccepted = 'ok'\nquarantine = 'bad'\nprofile = 'delivery.csv-profile.json'";
    let site = Site::new(&format!("receipts = 'ok'\n[[inbound]]\n{other}"));
    assert_says(site.run(&["check"]).err, "the inbound 'b' keeps deliveries here");
}

#[test]
fn the_grid_has_the_values_as_they_were_sent() {
    let columns =
        json!([{ "name": "id", "pattern": "[a-z]+" }, { "name": "name", "actions": [{ "rule": "toUpperCase" }] }]);
    let profile = with(&csv(columns), json!({ "uniqueBy": ["name"] }));
    assert_says(receipt(&profile, "a.csv", "name;id\nann;a\n\"An\"\"n\";b\nAnn;c\n"), "Line name id 4 [Ann]");

    let columns = json!([{ "name": "id", "start": 1, "length": 2 }, { "name": "n", "start": 3, "length": 2, "storage": "packed", "maximum": 5 }]);
    let fixed = json!({ "format": "fixed-width", "encoding": "IBM037", "framing": "fixed", "columns": columns });
    assert_says(receipt(&fixed, "a.dat", b"\xc1\xc2\x00\x1c\xc3\xc4\x01\x2c"), "2 CD [12]");

    let columns = json!([{ "name": "sku" }, { "name": "price", "type": "decimal", "minimum": 0 }]);
    let sheet = json!({ "format": "excel", "extraColumns": "ignore", "columns": columns });
    let text = receipt(&sheet, "a.xlsx", fixture("workbooks/decorated.xlsx"));
    assert!(text.contains("'Price list'!E7") && text.contains("7 04500 [-1234.5]"), "{text}");

    let member = json!({ "match": "*.csv", "profile": shipped_profile("delivery.csv-profile.json") });
    let text = receipt(&json!({ "format": "set", "members": [member] }), "a.zip", zip(&[("b.csv", bad_csv(1))]));
    assert!(text.contains("b.csv: quantity 1×") && text.contains("2 DEL-1 [three]"), "{text}");

    let text = receipt(&shipped_profile("delivery.schema.json"), "a.json", "{\"quantity\":\n\"x\"}");
    assert_says(text, "/quantity 1× Line 2 \"x\" is not of type");
}

#[test]
fn a_row_has_its_spreadsheet_number_where_that_differs() {
    let profile = csv(json!([{ "name": "a b" }, { "name": "n", "type": "integer" }]));
    assert!(!receipt(&profile, "a.csv", "a b;n\n\n1;x\n").contains("Row "));
    // The bad row is some chunks into the file.
    let data = format!("Title\n\na b;n\n{}\n1;x\n", "\"two\nlines\";1\n".repeat(100_000));
    assert_says(receipt(&profile, "a.csv", data), "Row 100005 (line 200005)");
}

#[test]
fn sensitive_values_are_masked_wherever_the_row_has_put_them() {
    let site = Site::new("profile = 'cards.json'\nreceipts = 'outbox'");
    let columns = json!([{ "name": "name" }, { "name": "card", "sensitive": true, "required": true }, { "name": "n", "type": "integer" }]);
    site.write("cards.json", with(&csv(columns), json!({ "extraColumns": "ignore" })).to_string());
    site.deliver("a.csv", "name;card;n;other\nAnn;SECRET;x;SECRET\nSECRET;;1;\nBob;SECRET\nLi;Jo;SECRET;1;2\n");
    site.once();
    crate::pgp::assert_nowhere(&site, "SECRET", &["outbox", "state"]);
    let shown = site.run(&["show", &site.last_id("delivery.quarantined")]).ok().out;
    assert!(shown.contains("2     Ann   ***   [x]") && !shown.contains("SECRET"), "{shown}");
}

#[test]
fn the_daemon_publishes_a_receipt_and_a_table_that_runs_no_formula() {
    let site = Site::new("receipts = 'outbox'");
    site.deliver("good.csv", good_csv(1));
    site.deliver("bad.csv", "deliveryId;quantity;email\n=1+1;-2;@é\n");
    site.once();
    assert_eq!(site.list("outbox"), ["bad.csv.problems.csv", "bad.csv.receipt.html", "good.csv.receipt.html"]);
    assert_says(site.read("outbox/good.csv.receipt.html"), "We accepted good.csv, with 1 record.");
    let problem = "email: '@é' is not an email address. quantity: '-2' is below the minimum 1.";
    let mut table = problems(&site, "bad.csv");
    assert_eq!(table[0], ["Row", "Line", "Problem", "deliveryId", "quantity", "email"]);
    let text = table[1].remove(2);
    assert!(problem.split_inclusive(". ").all(|one| text.contains(one.trim())), "{text}");
    assert_eq!(table[1], ["2", "2", "'=1+1", "-2", "'@é"]);

    // The corrected file's receipt takes the name, and no old list of problems stays beside it.
    let old = site.last_id("delivery.quarantined");
    site.deliver("bad.csv", good_csv(2));
    site.once();
    assert_says(site.read("outbox/bad.csv.receipt.html"), "We accepted");
    assert_eq!(
        site.list("outbox")[..3],
        [format!("bad.{old}.csv.problems.csv"), format!("bad.{old}.csv.receipt.html"), "bad.csv.receipt.html".into()]
    );
}

#[test]
fn no_link_in_the_partners_folder_is_followed() {
    let site = Site::new(
        "receipts = 'outbox'\nrecursive = true\non_quarantined = ['sh', '-c', 'echo $INTAKED_RECEIPT >>paths; cat $INTAKED_RECEIPT >>mailed']",
    );
    site.write("private/secret", "SECRET");
    fs::create_dir(site.path("outbox")).unwrap();
    fs::set_permissions(site.path("outbox"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink("../private/secret", site.path("outbox/a.csv.receipt.html")).unwrap();
    symlink("../private/new", site.path("outbox/b.csv.problems.csv")).unwrap();
    symlink("../private", site.path("outbox/sub")).unwrap();
    ["a.csv", "b.csv", "sub/c.csv"].iter().for_each(|name| site.deliver(name, bad_csv(name)));
    assert_eq!(site.once(), 1);
    assert_eq!(
        (site.list("private"), site.read("private/secret"), site.list("outbox").len()),
        (vec!["secret".into()], "SECRET".into(), 9)
    );
    assert_eq!(site.read("paths").matches("/outbox/").count(), 3);

    // Where the partner could swap the receipt for a link, a hook gets a copy.
    fs::set_permissions(site.path("outbox"), fs::Permissions::from_mode(0o777)).unwrap();
    site.deliver("d.csv", bad_csv(4));
    site.once();
    assert_says(site.read("paths").lines().last().unwrap(), "/state/");
    assert!(site.read("mailed").ends_with(&site.read("outbox/d.csv.receipt.html")));
}

#[test]
#[ignore = "needs curl"]
fn the_shipped_hook_mails_the_receipt() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (hook, url) = (project("config/hooks/mail-receipt"), format!("smtp://{}", server.local_addr().unwrap()));
    let site = Site::new(&format!(
        "on_quarantined = [{hook:?}, {url:?}, 'files@example.org', 'ops@partner.example', '--noproxy', '*']"
    ));
    site.deliver("a\r\nBcc: other.csv", bad_csv(1));
    let _daemon = site.start();
    let (mut stream, _) = server.accept().unwrap();
    let (mut lines, mut is_data) = (Vec::new(), false);
    stream.write_all(b"220 ready\r\n").unwrap();
    for line in BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok) {
        match &*line {
            "DATA" => (is_data, _) = (true, stream.write_all(b"354 go on\r\n")),
            "." => (is_data, _) = (false, stream.write_all(b"250 taken\r\n")),
            _ if !is_data => _ = stream.write_all(b"250 fine\r\n"),
            _ => {}
        }
        lines.push(line);
    }
    let mail = lines.join("\n").replace("=\n", "");
    for words in [
        "\nRCPT TO:<ops@partner.example>\n",
        "\nSubject: a__Bcc_ other.csv: quarantined\n",
        "Content-Type: text/html; charset=utf-8",
        "<mark>three</mark>",
    ] {
        assert_says(&mail, words);
    }
    wait_until("the hook's success", || site.run(&["hook", "list", "--json"]).json() == json!([]));
}
