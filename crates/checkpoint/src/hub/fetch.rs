//! Fetching a file from any server, such as a picture that a user names by its URL.

use std::io::Read;
use std::time::Duration;

use super::agent::{LONGEST_TIMEOUT, MAX_REDIRECTS, agent};
use super::{HubConfig, url};
use crate::CheckpointError;

/// A server that keeps sending a little must not hold the caller for ever.
const LONGEST_BODY: Duration = Duration::from_secs(10 * 60);

/// The body at an http or https `address`, if it has at most `max_bytes`. Of `config` it takes the certificates, the proxy
/// and the time-out, and never the token.
pub fn fetch(config: &HubConfig, address: &str, max_bytes: u64) -> Result<Vec<u8>, CheckpointError> {
    let refused = |cause: String| CheckpointError::Unfetchable {
        url: shown_url(address),
        cause: cause.replace(char::is_control, " "),
    };
    let too_large = || CheckpointError::TooLarge { url: shown_url(address), max_bytes };
    let address = url::encode(address.split('#').next().unwrap_or_default(), b":/?[]@!$&'()*+,;=%");
    let mut place = url::parse(&address).ok_or_else(|| refused("it is not an http or https URL".into()))?;
    let agent = agent(config)?;
    for _ in 0..=MAX_REDIRECTS {
        let request = agent.get(&place).header("accept-encoding", "identity").config();
        let request = request.timeout_per_read(Some(config.stall_timeout.min(LONGEST_TIMEOUT)));
        let response = request.timeout_recv_body(Some(LONGEST_BODY)).build().call();
        let response = response.map_err(|error| refused(error.to_string()))?;
        if response.status().is_redirection() {
            let next = response.headers().get("location").and_then(|to| url::follow(&place, to.to_str().ok()?));
            place = next.ok_or_else(|| refused("the server sent a malformed or insecure redirect".into()))?;
            continue;
        }
        if response.status() != 200 {
            return Err(refused(format!("the server answered {}", response.status())));
        }
        let (body, mut bytes) = (response.into_body(), Vec::new());
        if body.content_length().is_some_and(|length| length > max_bytes) {
            return Err(too_large());
        }
        let mut reader = body.into_reader().take(max_bytes.saturating_add(1));
        reader.read_to_end(&mut bytes).map_err(|error| refused(error.to_string()))?;
        return if bytes.len() as u64 > max_bytes { Err(too_large()) } else { Ok(bytes) };
    }
    Err(refused("too many redirects".into()))
}

/// A URL as a message may show it: on one line, and without its user, password, query and fragment.
pub fn shown_url(address: &str) -> String {
    let (scheme, rest) = address.split_at(address.find("://").map_or(0, |at| at + "://".len()));
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    // A password with an unescaped slash ends the authority early, and its start then stands where a port would.
    let port = authority.rsplit(['@', ']']).next().and_then(|host| host.split_once(':')).map(|(_, port)| port);
    let searched = if port.is_none_or(|port| port.parse::<u16>().is_ok()) { authority } else { rest };
    let place = rest[searched.rfind('@').map_or(0, |at| at + 1)..].split(['?', '#']).next().unwrap_or_default();
    format!("{scheme}{place}").replace(char::is_control, " ")
}
