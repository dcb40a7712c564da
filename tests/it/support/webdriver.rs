//! Headless Chromium, driven through ChromeDriver.

use std::process::{Command, Stdio};

use super::client::agent;
use super::{Daemon, Value, free_port, json, wait_for, wait_until};

pub struct Browser {
    session: String,
    _driver: Daemon,
}

fn post(url: &str, body: Value) -> Result<Value, String> {
    let mut response = agent().post(url).send(body.to_string()).map_err(|error| error.to_string())?;
    let mut answer: Value = serde_json::from_str(&response.body_mut().read_to_string().unwrap()).unwrap();
    if response.status() == 200 { Ok(answer["value"].take()) } else { Err(answer.to_string()) }
}

impl Browser {
    pub fn start() -> Self {
        let port = free_port();
        let driver =
            Daemon(Command::new("chromedriver").arg(format!("--port={port}")).stdout(Stdio::null()).spawn().unwrap());
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --no-proxy-server --hide-scrollbars";
        // Chromium refuses to run as root within its sandbox.
        let flags = flags.split_whitespace().chain(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({ "goog:chromeOptions": { "args": flags.collect::<Vec<_>>() }, "goog:loggingPrefs": { "browser": "ALL" } });
        let base = format!("http://127.0.0.1:{port}");
        wait_until("ChromeDriver", || agent().get(format!("{base}/status")).call().is_ok());
        let session = post(&format!("{base}/session"), json!({ "capabilities": { "alwaysMatch": options } })).unwrap();
        Self { session: format!("{base}/session/{}", session["sessionId"].as_str().unwrap()), _driver: driver }
    }

    #[track_caller]
    pub fn command(&self, path: &str, body: Value) -> Value {
        post(&format!("{}/{path}", self.session), body).unwrap()
    }

    /// A command of the DevTools protocol.
    pub fn devtools(&self, name: &str, parameters: Value) -> Value {
        self.command("goog/cdp/execute", json!({ "cmd": name, "params": parameters }))
    }

    pub fn open(&self, url: &str) {
        self.command("url", json!({ "url": url }));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        let script = json!({ "script": format!("return {expression}"), "args": [] });
        wait_for(expression, || post(&format!("{}/execute/sync", self.session), script.clone()).ok())
    }

    /// Finds the element again if a refresh has replaced it meanwhile.
    #[track_caller]
    fn act(&self, xpath: &str, action: &str, body: Value) {
        wait_for(xpath, || {
            let found = post(&format!("{}/element", self.session), json!({ "using": "xpath", "value": xpath })).ok()?;
            let id = found.as_object()?.values().next()?.as_str()?;
            post(&format!("{}/element/{id}/{action}", self.session), body.clone()).ok()
        });
    }

    /// Clicks the link, button or option that has this text.
    #[track_caller]
    pub fn click(&self, text: &str) {
        let xpath =
            format!("//*[self::a or self::button or self::option or self::summary][normalize-space()='{text}']");
        self.act(&xpath, "click", json!({}));
    }

    /// Types into the field that has this label. A line end presses Enter.
    #[track_caller]
    pub fn fill(&self, label: &str, text: &str) {
        self.act(
            &format!("//label[starts-with(normalize-space(), '{label}')]/input"),
            "value",
            json!({ "text": text }),
        );
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) {
        wait_until(text, || self.evaluate("document.body.innerText").as_str().unwrap().contains(text));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = agent().delete(&self.session).call();
    }
}
