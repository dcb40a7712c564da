//! Several files in one zip archive, judged as one.

use crate::support::*;

const CUSTOMERS: (&str, &str) = ("customers.csv", "id,referrer\n1,2\n02,\n");
const ORDERS: (&str, &str) = ("orders.csv", "order,customer\nA,001\nB,2\nC,\n");

fn shop() -> Value {
    let integer = |name| json!({ "name": name, "type": "integer" });
    json!({
        "format": "set",
        "members": [
            { "match": "orders*.csv", "profile": csv(json!([{ "name": "order" }, integer("customer")])) },
            { "match": "customers.csv", "profile": csv(json!([integer("id"), integer("referrer")])) },
            { "match": "*.pdf", "profile": { "format": "any" }, "optional": true },
        ],
        "references": [
            { "from": "orders*.csv", "columns": ["customer"], "to": "customers.csv", "keys": ["id"] },
            { "from": "customers.csv", "columns": ["referrer"], "to": "customers.csv", "keys": ["id"] },
        ],
    })
}

fn check_set(profile: &Value, files: &[(&str, &str)]) -> Checked {
    check_as(profile, "shop.zip", zip(files), None)
}

#[test]
fn references_are_compared_by_type_in_any_order_and_folder() {
    let checked = check_set(&shop(), &[("export/ORDERS.csv", ORDERS.1), ("export/customers.csv", CUSTOMERS.1)]);
    let member = &checked.has(&[]).report["members"][0];
    assert_eq!((&member["name"], &member["sha256"]), (&json!("export/ORDERS.csv"), &json!(sha256(ORDERS.1))));
    assert_eq!((&member["records"]["total"], &checked.report["records"]["total"]), (&json!(3), &json!(5)));
}

#[test]
fn a_broken_reference_names_its_member_and_line() {
    let checked = check_set(&shop(), &[CUSTOMERS, ORDERS, ("orders2.csv", "order,customer\nD,1\nE,3\n")]);
    let finding = &checked.has(&["/rows/1/customer reference"]).says("'3' is no id in").report["findings"][0];
    assert_eq!((&finding["member"], &finding["line"]), (&json!("orders2.csv"), &json!(3)));
    check_set(&shop(), &[("customers.csv", "id,referrer\n1,9\n2,1\n"), ORDERS]).has(&["/rows/0/referrer reference"]);
}

#[test]
fn a_missing_or_unreadable_member_is_the_only_finding() {
    check_set(&shop(), &[ORDERS]).has(&["member"]).says("lacks 'customers.csv'");
    check_set(&shop(), &[ORDERS, ("customers.csv", "number\n1\n")]).has(&["header"]);
}

#[test]
fn an_extra_member_is_a_finding_unless_ignored() {
    let files = [CUSTOMERS, ORDERS, ("terms.pdf", "%PDF"), ("__MACOSX/._orders.csv", ""), ("notes.txt", "hello")];
    check_set(&shop(), &files).has(&["member"]).says("notes.txt");
    check_set(&with(&shop(), json!({ "extraMembers": "ignore" })), &files).has(&[]);
}

#[test]
fn a_damaged_archive_or_another_file_is_refused() {
    check(&shop(), ORDERS.1).has(&["malformed error"]).says("no zip archive");
    let mut archive = zip(&[CUSTOMERS, ORDERS]);
    let letter = archive.windows(5).position(|bytes| bytes == b"A,001").unwrap();
    archive[letter] = b'Z';
    check(&shop(), archive).says("CRC");
}

#[test]
fn a_reference_between_other_types_breaks_the_profile() {
    let mut profile = shop();
    profile["references"][0]["columns"] = json!(["order"]);
    check_set(&profile, &[]).has(&["profile error"]).says("compared by type");
}

#[test]
fn the_daemon_files_all_or_nothing_within_one_limit() {
    let site = Site::new("profile = 'shop.json'\nmax_size = '10kB'");
    site.write("shop.json", shop().to_string());
    site.deliver("good.zip", zip(&[CUSTOMERS, ORDERS]));
    site.deliver("bad.zip", zip(&[CUSTOMERS, ("orders.csv", "order,customer\nA,7\n")]));
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for name in ["orders1.csv", "orders2.csv"] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        std::io::Write::write_all(&mut archive, (ORDERS.1.to_owned() + &"A,1\n".repeat(1500)).as_bytes()).unwrap();
    }
    site.deliver("large.zip", archive.finish().unwrap().into_inner());
    site.once();
    assert_eq!(site.list("accepted"), ["good.zip", "good.zip.report.json"]);
    assert_eq!(site.report("quarantine/bad.zip")["delivery"]["reason"], "invalid");
    assert_eq!(site.report("quarantine/large.zip")["error"]["kind"], "limit");

    site.deliver("good.zip", zip(&[ORDERS, CUSTOMERS]));
    site.once();
    assert_eq!(site.report("quarantine/good.zip")["delivery"]["reason"], "duplicate");
}

#[test]
fn a_data_package_with_foreign_keys_becomes_a_set() {
    let (site, integer) = (Site::new(""), |name| json!({ "name": name, "type": "integer" }));
    let foreign_key =
        |field, resource| json!([{ "fields": field, "reference": { "resource": resource, "fields": "id" } }]);
    let package = json!({ "name": "shop", "resources": [
        { "name": "customers", "path": "data/customers.csv",
          "schema": { "fields": [integer("id"), integer("referrer")], "primaryKey": "id", "foreignKeys": foreign_key("referrer", "") } },
        { "name": "orders", "path": "data/orders.csv",
          "schema": { "fields": [{ "name": "order" }, integer("customer")], "foreignKeys": foreign_key("customer", "customers") } },
    ] });
    site.write("datapackage.json", package.to_string());
    let draft = run(intaked().args(["profile", "import"]).arg(site.path("datapackage.json"))).ok().json();
    check_set(&draft, &[CUSTOMERS, ORDERS, ("datapackage.json", "{}")]).has(&[]);
    let files = [("customers.csv", "id,referrer\n1,5\n"), ORDERS];
    check_set(&draft, &files).has(&["/rows/0/referrer reference", "/rows/1/customer reference"]);
}
