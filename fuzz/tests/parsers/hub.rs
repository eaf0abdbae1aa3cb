//! Hub ids, and the URLs of redirects. Nothing is fetched.

/// The module is private, and needs nothing else of its crate.
#[path = "../../../crates/checkpoint/src/hub/url.rs"]
#[allow(dead_code)]
mod url;

use std::path::{Component, Path};

use ocellus_checkpoint::{is_hub_id, split_revision};
use ocellus_fuzz::{Parser, texts};

pub const ID: Parser = Parser {
    name: "hub-id",
    seeds: || texts(&["HuggingFaceTB/SmolVLM-256M-Instruct", "a/b_1.5@v1.0", "a/b@refs/pr/1", "./a/b"]),
    rounds: 10_000,
    property: an_id_names_one_folder_in_the_cache,
};

/// A URL, a space, and a `Location` header.
pub const REDIRECT: Parser = Parser {
    name: "redirect",
    seeds: || {
        let places = ["/c?next=http://d.test", "c", "//cdn.test/c", "https://me@CDN.test:443/c", "http://hub.test/"];
        let bases = ["https://hub.test/a/b?x=1", "http://hub.test:8080"];
        texts(&bases.map(|base| places.map(|place| format!("{base} {place}"))).concat())
    },
    rounds: 10_000,
    property: a_redirect_leaves_its_origin_only_by_naming_another,
};

fn an_id_names_one_folder_in_the_cache(input: &[u8]) -> Option<()> {
    let model = String::from_utf8_lossy(input);
    let (id, revision) = split_revision(&model);
    assert_eq!(revision.map_or(id.to_owned(), |revision| format!("{id}@{revision}")), model);
    is_hub_id(&model).then_some(())?;
    assert_eq!(id.replace('/', "--").split("--").collect::<Vec<_>>(), id.split('/').collect::<Vec<_>>());
    assert_eq!(url::encode(id, b"/"), id);
    for name in [id, revision.unwrap_or("main")] {
        assert!(Path::new(name).components().all(|part| matches!(part, Component::Normal(_))), "{name:?}");
        assert!(!name.is_empty() && !name.contains(['\\', ':', '\0']), "{name:?}");
    }
    Some(())
}

fn a_redirect_leaves_its_origin_only_by_naming_another(input: &[u8]) -> Option<()> {
    let text = String::from_utf8_lossy(input);
    assert_eq!(decoded(&url::encode(&text, b"/")), text.as_bytes());
    let (base, location) = text.split_once(' ')?;
    let base = url::parse(base)?;
    let next = url::follow(&base, location)?;
    assert!(base.scheme_str() == Some("http") || next.scheme_str() == Some("https"), "{next} is insecure");
    assert_eq!(url::parse(&next.to_string()).map(|again| url::same_origin(&again, &next)), Some(true));
    if url::same_origin(&base, &next) {
        assert!(base.scheme() == next.scheme() && base.host()?.eq_ignore_ascii_case(next.host()?), "{next}");
    } else {
        assert!(location.starts_with("//") || location.contains("://"), "{location:?} led to {next}");
    }
    Some(())
}

fn decoded(encoded: &str) -> Vec<u8> {
    assert!(encoded.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~/%".contains(&byte)), "{encoded:?}");
    let mut pieces = encoded.split('%');
    let mut bytes = pieces.next().unwrap().as_bytes().to_vec();
    for (digits, rest) in pieces.map(|piece| piece.split_at(2)) {
        bytes.push(u8::from_str_radix(digits, 16).unwrap());
        bytes.extend(rest.bytes());
    }
    bytes
}
