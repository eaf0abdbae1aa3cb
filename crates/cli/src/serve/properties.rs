//! What holds of the headers by which a request is admitted. No server is started.

use std::net::IpAddr;
use std::sync::LazyLock;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header;
use clap::{Args, Command, FromArgMatches};
use ocellus_fuzz::{Parser, texts};

use super::guard::Guard;

const KEY: &str = "Sesame-1";
const ORIGIN: &str = "https://page.test";

/// The input is tried as the value of `Host`, of `Origin` and of `Authorization`.
pub const ACCESS: Parser = Parser {
    name: "access",
    seeds: || texts(&["localhost:80", "127.0.0.1", "[::1]:8", "me@Box.test.x", "box.test", ORIGIN, "Bearer Sesame-1"]),
    rounds: 10_000,
    property: only_what_was_allowed_is_admitted,
};

static GUARD: LazyLock<Guard> = LazyLock::new(|| {
    let flags = ["serve", "--api-key", KEY, "--allow-origin", ORIGIN, "--allow-host", "box.test"];
    let matches = Guard::augment_args(Command::new("serve")).try_get_matches_from(flags).unwrap();
    Guard::from_arg_matches(&matches).unwrap().with_host("127.0.0.1")
});

fn only_what_was_allowed_is_admitted(input: &[u8]) -> Option<()> {
    let names = [header::HOST, header::ORIGIN, header::AUTHORIZATION];
    let request = names.into_iter().fold(Request::builder(), |request, name| request.header(name, input));
    let request = request.uri("/v1/models").body(Body::empty()).ok()?;
    let text = String::from_utf8_lossy(input);

    let has_origin = GUARD.check_origin(request.headers()).is_ok();
    assert_eq!(has_origin, text.to_ascii_lowercase() == ORIGIN);
    let has_key = GUARD.check_key(&request).is_ok();
    let words = Vec::from_iter(text.split_ascii_whitespace());
    assert_eq!(has_key, text.to_ascii_lowercase().starts_with("bearer ") && words[1..] == [KEY]);

    let has_host = GUARD.check_host(request.headers()).is_ok();
    let is_allowed = |name: &str| name.parse::<IpAddr>().is_ok() || name == "localhost" || name == "box.test";
    // A browser sends only a name and perhaps a port, and no other client can be made to call on a page's behalf.
    let name = text.split_once(':').map_or(&*text, |(name, _)| name).to_ascii_lowercase();
    let port = text.split_once(':').map_or("80", |(_, port)| port);
    if !name.contains(['@', '[', ']']) && port.parse::<u16>().is_ok() {
        assert_eq!(has_host, is_allowed(&name));
    }
    (has_host || has_origin || has_key).then_some(())
}
