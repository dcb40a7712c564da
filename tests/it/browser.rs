//! Each page and action of the console in Chromium. Screenshots of each page, wide and narrow, light and
//! dark, are left in `target/tmp/screenshots`.

use std::path::Path;

use base64::Engine;

use crate::support::*;

const HEADER: &str = "order,customer,day,quantity,iban,note\n";

fn orders(count: usize) -> String {
    let row = |number| format!("A-{number},Fern & Co,2027-01-04,{},DE89370400440532013000,\n", 1 + number % 9);
    HEADER.to_owned() + &(0..count).map(row).collect::<String>()
}

fn bad_orders() -> String {
    orders(40)
        + "A-41,Linden GmbH,2027-01-04,2,DE89370400440532013000,\"Ring twice,\nback door\"\n\
           A-42,Okafor Ltd,04.01.2027,three,DE89370400440532013000,\n\
           B43,Sato Trading,2027-01-05,4,DE89370400440532013000,Urgent\n\
           A-44,,2027-01-05,0,DE89370400440532013000,\n\
           A-42,Moreau SARL,2027-01-05,7,DE89370400440532013000,\n"
}

fn site(port: u16) -> Site {
    let site = Site::new(&format!(
        "profile = 'orders.json'\nreceipts = 'outbox'\non_accepted = ['true']
         [[inbound.series]]\nmatch = 'ship_*'\nnumber = {{ name = '_(\\d+)' }}
         [[inbound.expect]]\nmatch = 'orders_*.csv'\nby = '30 6 * * MON-FRI'
         [[inbound]]\nname = 'bank'\npath = 'bank'\naccepted = 'paid'\nquarantine = 'unpaid'\nprofile = 'nacha.json'
         [web]\nlisten = '127.0.0.1:{port}'"
    ));
    let columns = json!([
        { "name": "order", "required": true, "pattern": "[A-Z]-\\d+", "description": "A letter, a hyphen and digits, such as A-17." },
        { "name": "customer", "required": true, "maxLength": 40 },
        { "name": "day", "type": "date", "required": true },
        { "name": "quantity", "type": "integer", "minimum": 1, "message": "Please order at least one piece, in digits." },
        { "name": "iban", "type": "iban", "sensitive": true },
        { "name": "note" },
    ]);
    let more = json!({ "delimiter": ",", "uniqueBy": ["order"], "description": "The orders of one working day." });
    site.write("orders.json", with(&csv(columns), more).to_string());
    site
}

/// Also fails if the page is wider than its window.
fn photograph(browser: &Browser, name: &str) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots");
    std::fs::create_dir_all(&folder).unwrap();
    for (width, scheme) in [(390, "dark"), (390, "light"), (1280, "dark"), (1280, "light")] {
        let resize = |height: &Value| {
            let metrics = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
            browser.devtools("Emulation.setDeviceMetricsOverride", metrics);
        };
        browser.devtools(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }),
        );
        resize(&json!(600));
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), width, "{name}");
        resize(&browser.evaluate("Math.min(document.documentElement.scrollHeight, 2200)"));
        let picture = browser.devtools("Page.captureScreenshot", json!({}));
        let picture = base64::prelude::BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap();
        std::fs::write(folder.join(format!("{name}-{width}-{scheme}.png")), picture).unwrap();
    }
}

#[test]
#[ignore = "needs Chromium and faketime"]
fn a_user_goes_through_each_page_and_action() {
    let port = free_port();
    let (mut site, browser, url) = (site(port), Browser::start(), format!("http://127.0.0.1:{port}"));
    let daemon = site.start();
    browser.open(&url);
    browser.await_text("intaked user add");
    photograph(&browser, "login");
    site.add_user("ana --role operator");
    browser.fill("Name", "ana");
    browser.fill("Password", "a guess\n");
    browser.await_text("The name or the password is wrong");
    browser.fill("Password", &format!("{PASSWORD}\n"));
    browser.await_text("Nothing has been delivered yet");
    photograph(&browser, "empty");
    daemon.stop();

    for days_ago in (1..30).rev().filter(|day| day % 7 > 1) {
        for number in 0..1 + days_ago % 5 {
            let text =
                if (days_ago + number) % 9 == 0 { bad_orders() } else { orders(100 + 7 * days_ago + 30 * number) };
            site.deliver(format!("orders_{days_ago}_{number}.csv"), text);
        }
        site = site.under(&["faketime", "-m", "--exclude-monotonic", "-f", &format!("-{days_ago}d")]);
        site.once();
    }
    let site = site.under(&[]);
    let _daemon = site.start();
    for (name, text) in [("ship_1.csv", orders(120)), ("ship_3.csv", orders(130)), ("orders_today.csv", bad_orders())] {
        site.deliver(name, text);
    }
    // The overview shows these without being loaded again.
    browser.await_text("It waits for number 2 of its series");
    browser.await_text("orders_today.csv");
    photograph(&browser, "overview");
    browser.click("Accept it without waiting");
    browser.fill("Reason", "Number 2 was never made\n");
    browser.await_text("Released by ana: Number 2 was never made");

    browser.click("Deliveries");
    photograph(&browser, "deliveries");
    browser.click("Older →");
    browser.await_text("← Newest");
    browser.click("quarantined");
    browser.fill("Search", "today\n");
    wait_until("one row", || browser.evaluate("document.querySelectorAll('tbody tr').length") == 1);
    browser.click("orders_today.csv");
    browser.await_text("We could not accept orders_today.csv");
    photograph(&browser, "delivery");
    browser.devtools(
        "Browser.setDownloadBehavior",
        json!({ "behavior": "allow", "downloadPath": site.path("downloads") }),
    );
    browser.click("The file as delivered");
    wait_until("the download", || site.path("downloads/orders_today.csv").exists());
    assert_eq!(site.read("downloads/orders_today.csv"), bad_orders());
    browser.click("Retry");
    browser.await_text("Checked again, and quarantined as invalid");
    browser.fill("Reason", "Agreed by phone");
    browser.click("Release");
    browser.await_text("We accepted orders_today.csv as an exception");

    browser.click("acme");
    browser.await_text("A whole number, at least 1");
    photograph(&browser, "inbound");
    browser.click("Try a file");
    site.write("draft.csv", bad_orders());
    browser.fill("File", site.path("draft.csv").to_str().unwrap());
    browser.click("Check");
    browser.await_text("would refuse this file");
    photograph(&browser, "try");
    browser.open(&format!("{url}/inbounds/bank"));
    photograph(&browser, "fixed-width");
    browser.open(&format!("{url}/nowhere"));
    photograph(&browser, "error");
    browser.click("Go to the overview");
    browser.click("Log out");
    browser.await_text("Password");

    site.deliver("mailed.csv", bad_orders());
    wait_until("the receipt", || site.path("outbox/mailed.csv.receipt.html").exists());
    browser.open(&format!("file://{}", site.path("outbox/mailed.csv.receipt.html").display()));
    photograph(&browser, "receipt");
    let log = browser.command("se/log", json!({ "type": "browser" }));
    let complaints: Vec<_> = log
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["source"] != "network" && entry["level"] == "SEVERE")
        .collect();
    assert_eq!(complaints, [&Value::Null; 0]);
}
