//! Files that users name by their URLs.

use std::io::Cursor;
use std::thread;

use ocellus_checkpoint::{HubConfig, fetch, shown_url};
use tiny_http::{Header, Response, Server, StatusCode};

use crate::assert_fails;
use crate::mock::TOKEN;

/// Answers with the path, unless that names something else to do. Returns its address, and a config that has it as the hub.
fn serve() -> (String, HubConfig) {
    let server = Server::http("127.0.0.1:0").unwrap();
    let address = format!("http://{}", server.server_addr());
    thread::spawn(move || {
        for request in server.incoming_requests() {
            let to = |place: &str| vec![Header::from_bytes("location", place).unwrap()];
            let (status, headers) = match request.url().split('?').next().unwrap() {
                _ if request.headers().iter().any(|header| header.field.equiv("authorization")) => (400, vec![]),
                "/moved" => (302, to("/here")),
                "/loop" => (302, to("/loop")),
                "/absent" => (404, vec![]),
                _ => (200, vec![]),
            };
            let body = request.url().as_bytes().to_vec();
            let length = Some(body.len()).filter(|_| request.url() != "/chunked");
            let _ = request.respond(Response::new(StatusCode(status), headers, Cursor::new(body), length, None));
        }
    });
    (address.clone(), HubConfig { endpoint: address, token: Some(TOKEN.into()), ..HubConfig::new("unused") })
}

#[test]
fn a_url_is_followed_as_a_browser_would_and_gets_no_token() {
    let (address, config) = serve();
    let get = |path: &str| String::from_utf8(fetch(&config, &format!("{address}{path}"), 100).unwrap()).unwrap();
    assert_eq!(get("/moved"), "/here");
    assert_eq!(get("/my café%20.png?a=b&c#part"), "/my%20caf%C3%A9%20.png?a=b&c");
}

#[test]
fn refusals_name_the_cause_and_not_the_query() {
    let (address, config) = serve();
    let get = |path: &str, limit| fetch(&config, &format!("{address}{path}"), limit);
    assert_fails(get(&format!("/absent?key={TOKEN}"), 100), "network", &["/absent", "404"]);
    let with_password = format!("{}/absent", address.replace("//", &format!("//me:a@{TOKEN}@")));
    assert_fails(fetch(&config, &with_password, 100), "network", &[&format!("{address}/absent")]);
    assert_fails(get("/loop", 100), "network", &["redirects"]);
    for path in ["/sized..", "/chunked"] {
        assert_eq!(get(path, 8).unwrap(), path.as_bytes());
        assert_fails(get(path, 7), "limit_exceeded", &["limit of 7 bytes"]);
    }
    assert_fails(fetch(&config, "file:cat.png", 100), "network", &["not an http or https URL"]);
}

#[test]
fn a_url_is_shown_without_what_may_be_a_credential() {
    for user in ["", "token@", "me:pass@", "me:p@ss@", "me@work:pass@", "me:pa/ss@", "me:pa?s#s@", "me:/pass@"] {
        for place in ["a.test", "a.test:8080/b.png", "[::1]/b.png", "[::1]:8080/b.png"] {
            assert_eq!(shown_url(&format!("https://{user}{place}?key=secret#part")), format!("https://{place}"));
        }
    }
    assert_eq!(shown_url("https://me:pass@a.test/@me/b@2x.png?to=c@d"), "https://a.test/@me/b@2x.png");
    assert_eq!(shown_url("https://a.test/\x1b[2J"), "https://a.test/ [2J");
}
