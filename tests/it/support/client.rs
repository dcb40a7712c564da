//! A user of the console, without a browser.

use std::process::Stdio;

use super::{Site, intaked, run};

pub const PASSWORD: &str = "correct horse";

/// It follows no redirect, and takes any status for an answer.
pub fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false).build().into()
}

impl Site {
    /// `arguments` follow `user add`.
    pub fn add_user(&self, arguments: &str) {
        self.write("password", format!("{PASSWORD}\n"));
        let mut command = intaked();
        command.arg("--config").arg(self.path("intaked.toml")).args(["user", "add", "--password-stdin"]);
        run(command.args(arguments.split(' ')).stdin(Stdio::from(std::fs::File::open(self.path("password")).unwrap())))
            .ok();
    }
}

#[derive(Clone)]
pub struct Client {
    pub base: String,
    /// Sent with each request.
    pub headers: Vec<(&'static str, String)>,
    pub token: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub text: String,
}

impl Answer {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

impl Client {
    pub fn stranger(port: u16) -> Self {
        Self { base: format!("http://127.0.0.1:{port}"), headers: Vec::new(), token: String::new() }
    }

    #[track_caller]
    pub fn log_in(port: u16, name: &str) -> Self {
        let mut client = Self::stranger(port);
        let answer = client.post("/login", &[("name", name), ("password", PASSWORD)]);
        assert_eq!((answer.status, answer.header("location")), (303, "/"));
        client.headers.push(("cookie", answer.header("set-cookie").split(';').next().unwrap().to_owned()));
        client.token = client.get("/try").text.split_once(r#"name="token" value=""#).unwrap().1[..64].to_owned();
        client
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, "text/plain", Vec::new())
    }

    /// With the client's token.
    pub fn post(&self, path: &str, fields: &[(&str, &str)]) -> Answer {
        let form = serde_urlencoded::to_string([fields, &[("token", &*self.token)]].concat()).unwrap();
        self.send("POST", path, "application/x-www-form-urlencoded", form.into())
    }

    pub fn upload(&self, inbound: &str, name: &str, bytes: impl AsRef<[u8]>) -> Answer {
        let part = |field: &str| format!("\r\n--cut\r\nContent-Disposition: form-data; name={field}\r\n\r\n");
        let file = part(&format!("\"file\"; filename=\"{name}\""));
        let head = [&part("\"token\""), &self.token, &part("\"inbound\""), inbound, &file].concat();
        let body = [head.trim_start().as_bytes(), bytes.as_ref(), b"\r\n--cut--\r\n"].concat();
        self.send("POST", "/try", "multipart/form-data; boundary=cut", body)
    }

    fn send(&self, method: &str, path: &str, content_type: &str, body: Vec<u8>) -> Answer {
        let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.base));
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let mut response = match method {
            "GET" => agent().run(request.body(()).unwrap()),
            _ => agent().run(request.header("content-type", content_type).body(body).unwrap()),
        }
        .unwrap();
        let text = response.body_mut().read_to_string().unwrap();
        Answer { status: response.status().as_u16(), headers: response.headers().clone(), text }
    }
}
