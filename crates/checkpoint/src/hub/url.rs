//! As much of URLs as following the hub's redirects takes.

use ureq::http::Uri;

/// An absolute HTTP or HTTPS URL.
pub(super) fn parse(url: &str) -> Option<Uri> {
    let url: Uri = url.parse().ok()?;
    (matches!(url.scheme_str(), Some("http" | "https")) && !url.host()?.is_empty()).then_some(url)
}

/// Where a `Location` header leads from `base`, unless that is from HTTPS to plain HTTP.
pub(super) fn follow(base: &Uri, location: &str) -> Option<Uri> {
    let (scheme, authority) = (base.scheme_str()?, base.authority()?);
    let has_scheme = location.split(['/', '?']).next()?.contains(':');
    let next = parse(&if has_scheme {
        location.to_owned()
    } else if location.starts_with("//") {
        format!("{scheme}:{location}")
    } else if location.starts_with('/') {
        format!("{scheme}://{authority}{location}")
    } else if location.starts_with('?') {
        format!("{scheme}://{authority}{}{location}", base.path())
    } else {
        let (mut folder, mut rest) = (base.path().rsplit_once('/')?.0, location.trim_start_matches("./"));
        while let Some(below) = rest.strip_prefix("../") {
            (folder, rest) = (folder.rsplit_once('/').map_or("", |(parent, _)| parent), below);
        }
        format!("{scheme}://{authority}{folder}/{rest}")
    })?;
    (scheme == "http" || next.scheme_str() == Some("https")).then_some(next)
}

/// Whether two URLs share scheme, host and port.
pub(super) fn same_origin(a: &Uri, b: &Uri) -> bool {
    let origin = |url: &Uri| {
        let secure = url.scheme_str() == Some("https");
        (secure, url.host().map(str::to_ascii_lowercase), url.port_u16().unwrap_or(if secure { 443 } else { 80 }))
    };
    origin(a) == origin(b)
}

/// Percent-encodes everything but unreserved characters and those in `keep`.
pub(super) fn encode(text: &str, keep: &[u8]) -> String {
    let encode_byte = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) || keep.contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(encode_byte).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redirects_resolve_against_the_request_and_never_drop_tls() {
        let base = parse("https://hub.test/a/b?x=1").unwrap();
        for (location, expected) in [
            ("/c?next=http://d", Some("https://hub.test/c?next=http://d")),
            ("c", Some("https://hub.test/a/c")),
            ("./c", Some("https://hub.test/a/c")),
            ("../../c", Some("https://hub.test/c")),
            ("?y=2", Some("https://hub.test/a/b?y=2")),
            ("//cdn.test/c", Some("https://cdn.test/c")),
            ("https://cdn.test/c", Some("https://cdn.test/c")),
            ("http://hub.test/c", None),
            ("file:///c", None),
        ] {
            assert_eq!(follow(&base, location).map(|url| url.to_string()).as_deref(), expected);
        }
    }

    #[test]
    fn an_origin_is_scheme_host_and_port() {
        let is_hub = |url| same_origin(&parse("https://hub.test").unwrap(), &parse(url).unwrap());
        assert!(is_hub("https://HUB.test:443/a"));
        for url in ["http://hub.test:443", "https://hub.test:444", "https://cdn.hub.test", "https://hub.test@cdn.test"]
        {
            assert!(!is_hub(url), "{url}");
        }
    }
}
