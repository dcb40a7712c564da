//! Who may see and do what in the console.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use crate::support::*;

/// The inbounds `acme` and `rival`, and a user of each kind.
pub fn console() -> (Site, Daemon, u16) {
    let port = free_port();
    let site = Site::new(&format!(
        "[[inbound]]\nname = 'rival'\npath = 'rival'\naccepted = 'accepted'\nquarantine = 'quarantine'
         profile = 'delivery.csv-profile.json'\nsettle = '30ms'\n[web]\nlisten = '127.0.0.1:{port}'"
    ));
    site.add_user("viewer --role viewer");
    site.add_user("operator --role operator");
    site.add_user("outsider --role operator --inbound rival");
    let daemon = site.start();
    (site, daemon, port)
}

/// Delivers a bad file, and returns its id.
pub fn quarantine(site: &Site, name: &str) -> String {
    site.deliver(name, bad_csv(name));
    wait_for(name, || site.events("delivery.quarantined").into_iter().find(|event| event["file"] == name))["delivery"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn every_route_against_every_role() {
    const LOGIN: u16 = 0;
    // For a stranger, a viewer, an operator of another inbound, and an operator.
    let table = [
        ("GET /login", [200, 200, 200, 200]),
        ("GET /console.css", [200, 200, 200, 200]),
        ("GET /icon.svg", [200, 200, 200, 200]),
        ("GET /console.js", [LOGIN, 200, 200, 200]),
        ("GET /", [LOGIN, 200, 200, 200]),
        ("GET /deliveries", [LOGIN, 200, 200, 200]),
        ("GET /deliveries?before={id}", [LOGIN, 200, 404, 200]),
        ("GET /deliveries/{id}", [LOGIN, 200, 404, 200]),
        ("GET /deliveries/{id}/download/receipt", [LOGIN, 200, 404, 200]),
        ("GET /deliveries/{id}/download/problems", [LOGIN, 200, 404, 200]),
        ("GET /deliveries/{id}/download/report", [LOGIN, 200, 404, 200]),
        ("GET /deliveries/{id}/download/original", [LOGIN, 403, 404, 200]),
        ("GET /deliveries/{id}/download/output", [LOGIN, 403, 404, 410]),
        ("GET /deliveries/{id}/download/{what}", [LOGIN, 404, 404, 404]),
        ("GET /deliveries/{id}/retry", [LOGIN, 405, 405, 405]),
        ("POST /deliveries/{id}/retry", [LOGIN, 403, 404, 303]),
        ("POST /deliveries/{id}/release", [LOGIN, 403, 404, 303]),
        ("GET /inbounds/{name}", [LOGIN, 200, 404, 200]),
        ("GET /inbounds/{name}/specification", [LOGIN, 200, 404, 200]),
        ("GET /try", [LOGIN, 200, 200, 200]),
        ("POST /try", [LOGIN, 200, 404, 200]),
        ("GET /nowhere", [LOGIN, 404, 404, 404]),
        ("POST /logout", [LOGIN; 4]),
    ];
    let source = std::fs::read_to_string(project("src/web/routes.rs")).unwrap();
    for route in source.split(".route(\"").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(table.iter().any(|(request, _)| request.ends_with(&format!(" {route}"))), "{route}");
    }
    let (site, _daemon, port) = console();
    let [viewer, outsider, operator] = ["viewer", "outsider", "operator"].map(|name| Client::log_in(port, name));
    let (clients, mut id) = ([Client::stranger(port), viewer, outsider, operator], quarantine(&site, "secret.csv"));
    for (request, expected) in table {
        let (method, path) = request.split_once(' ').unwrap();
        let path = path.replace("{id}", &id).replace("{name}", "acme").replace("{what}", "other");
        let answers = clients.each_ref().map(|client| match (method, &*path) {
            ("GET", _) => client.get(&path),
            (_, "/try") => client.upload("acme", "a.csv", good_csv(1)),
            _ => client.post(&path, &[("reason", "agreed")]),
        });
        let statuses = answers
            .each_ref()
            .map(|answer| if answer.header("location").starts_with("/login") { LOGIN } else { answer.status });
        assert_eq!(statuses, expected, "{request}");
        for answer in &answers {
            assert!(answer.header("content-security-policy").starts_with("default-src 'none'"), "{request}");
        }
        let [stranger, _, outsider, operator] = &answers;
        assert!(
            [stranger, outsider].iter().all(|answer| !answer.text.contains("acme") && !answer.text.contains("secret")),
            "{request}"
        );
        let is_download = operator.status == 200 && (path.contains("/download/") || path.ends_with("specification"));
        assert_eq!(operator.header("content-disposition").starts_with("attachment"), is_download, "{request}");
        if let Some(new) = operator.header("location").strip_prefix("/deliveries/") {
            id = new.to_owned();
        }
    }
    assert_eq!(
        site.report("accepted/secret.csv")["delivery"]["released"],
        json!({ "by": "operator", "reason": "agreed" })
    );
    assert_eq!(clients[3].get("/").status, 303);
}

#[test]
fn a_limited_users_pages_are_the_same_whatever_others_get() {
    let (site, _daemon, port) = console();
    site.write("rival/own.csv", good_csv("own"));
    site.await_events("delivery.accepted", 1);
    let outsider = Client::log_in(port, "outsider");
    let clock = regex::Regex::new("As of [^<]*").unwrap();
    let hash = format!("/deliveries?q={}", sha256(bad_csv("a.csv")));
    let pages = || {
        let paths =
            ["/", "/deliveries", "/deliveries?inbound=acme", "/deliveries?q=csv", "/inbounds/rival", "/try", &hash];
        paths.map(|path| clock.replace(&outsider.get(path).text, "").into_owned())
    };
    wait_until("an empty backlog", || pages()[0].contains(r#"<td class="wide number">0</td>"#));
    let before = pages();
    let id = quarantine(&site, "a.csv");
    site.deliver("waiting.part", "");
    site.pass_one("b.csv");
    assert_eq!(pages(), before);
    let unknown = "01MBFQ8W2G0004ZK3N7YTQ5R1C";
    for path in ["/deliveries/", "/deliveries?q="] {
        let [real, made_up] = [&*id, unknown].map(|id| outsider.get(&format!("{path}{id}")).text.replace(id, ""));
        assert_eq!(real, made_up);
    }

    // The inbounds share `accepted`, where another's file of the same size takes the name.
    let own = site.report("accepted/own.csv")["delivery"]["id"].as_str().unwrap().to_owned();
    site.write("accepted/own.csv", good_csv("not"));
    assert_eq!(outsider.get(&format!("/deliveries/{own}/download/original")).status, 410);
}

#[test]
fn no_other_site_can_make_a_change() {
    let (site, _daemon, port) = console();
    let (operator, path) =
        (Client::log_in(port, "operator"), format!("/deliveries/{}/retry", quarantine(&site, "a.csv")));
    let with_header = |name, value: &str| Client {
        headers: [operator.headers.clone(), vec![(name, value.into())]].concat(),
        ..operator.clone()
    };
    let forged = [
        Client { token: String::new(), ..operator.clone() },
        Client { token: Client::log_in(port, "operator").token, ..operator.clone() },
        with_header("origin", "http://other.example"),
        with_header("origin", "null"),
        with_header("sec-fetch-site", "same-site"),
    ];
    for client in &forged {
        assert_eq!([client.post(&path, &[]).status, client.upload("acme", "a.csv", "").status], [403, 403]);
    }
    assert_eq!(forged[2].post("/login", &[("name", "viewer"), ("password", PASSWORD)]).status, 403);
    assert_eq!(with_header("origin", &operator.base).post(&path, &[]).status, 303);
    for (next, location) in
        [("/try", "/try"), ("//other.example", "/"), ("/\\other.example", "/"), ("https://other.example", "/")]
    {
        let answer =
            Client::stranger(port).post("/login", &[("name", "viewer"), ("password", PASSWORD), ("next", next)]);
        assert_eq!(answer.header("location"), location);
        assert_says(answer.header("set-cookie"), "HttpOnly; SameSite=Lax");
    }
}

#[test]
fn a_session_ends_with_its_time_its_password_and_its_user() {
    let (site, _daemon, port) = console();
    let clients = ["viewer", "operator", "outsider"].map(|name| Client::log_in(port, name));
    let statuses = || clients.each_ref().map(|client| client.get("/").status);
    assert!(site.sql("SELECT password_hash FROM users").starts_with("$argon2id$"));

    site.run(&["user", "remove", "viewer"]).ok();
    site.add_user("viewer --role viewer");
    assert_eq!(statuses(), [303, 200, 200]);
    crate::docs::shell(
        "echo another password | intaked --config intaked.toml user passwd operator --password-stdin",
        &site.path(""),
    )
    .ok();
    assert_eq!(statuses(), [303, 303, 200]);
    site.sql("UPDATE sessions SET expires_at = expires_at - 12 * 3600 * 1000 RETURNING user_name");
    assert_eq!(statuses(), [303; 3]);
    assert_eq!(
        site.run(&["user", "list", "--json"]).json()[1],
        json!({ "name": "outsider", "role": "operator", "inbounds": ["rival"] })
    );
}

#[test]
fn failed_attempts_are_slowed() {
    let (_site, _daemon, port) = console();
    let attempt =
        |name, password| Client::stranger(port).post("/login", &[("name", name), ("password", password)]).status;
    for name in ["viewer", "nobody"] {
        let failures = (0..20).take_while(|_| attempt(name, "a guess") == 401).count();
        assert!((5..10).contains(&failures), "{failures}");
    }
    assert_eq!(attempt("operator", PASSWORD), 303);
    wait_until("the end of the wait", || attempt("viewer", PASSWORD) == 303);
}

#[test]
fn a_proxy_names_the_user_only_over_a_unix_socket() {
    let site = Site::new("[web]\nlisten = '127.0.0.1:9848'\nproxy_user_header = 'Remote-User'");
    assert_says(site.run(&["check"]).err, "needs a Unix socket");
    site.configure("[web]\nlisten = 'unix:web.sock'\nproxy_user_header = 'Remote-User'");
    site.run(&["user", "add", "ana", "--role", "viewer"]).ok();
    drop(site.start());
    let _daemon = site.start();
    let status = |headers: &str| {
        let (mut socket, mut answer) = (UnixStream::connect(site.path("web.sock")).unwrap(), String::new());
        write!(socket, "GET / HTTP/1.0\r\n{headers}\r\n").and_then(|()| socket.read_to_string(&mut answer)).unwrap();
        answer[9..12].to_owned()
    };
    let headers = ["Remote-User: ana\r\n", "Remote-User: bob\r\n", "", "Remote-User: ana\r\nRemote-User: bob\r\n"];
    assert_eq!(headers.map(status), ["200", "403", "303", "303"]);
}

#[test]
fn idle_clients_shut_nobody_out() {
    let ports = [free_port(), free_port()];
    let site =
        Site::new(&format!("[metrics]\nlisten = '127.0.0.1:{}'\n[web]\nlisten = '127.0.0.1:{}'", ports[0], ports[1]));
    let _daemon = site.start();
    for (port, path) in ports.into_iter().zip(["/healthz", "/login"]) {
        let idle: Vec<_> = (0..300).map(|_| TcpStream::connect(("127.0.0.1", port)).unwrap()).collect();
        assert_says(get(port, path).unwrap(), "200 OK");
        // The answer did not wait for the idle clients to time out, as the last of them is still connected.
        idle[299].set_nonblocking(true).unwrap();
        assert_eq!((&idle[299]).read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
        assert_eq!((&idle[0]).read(&mut [0]).unwrap(), 0);
    }
}
