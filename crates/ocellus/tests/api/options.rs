//! The options' names in the manual.

use ocellus::Options;
use regex::Regex;

use crate::{in_repository, read};

/// The options for which `pattern` finds nothing in the file.
fn missing_from(file: &str, pattern: impl Fn(&str) -> String) -> Vec<&'static str> {
    let text = read(&in_repository(file));
    assert!(!Options::FIELDS.is_empty());
    let names = Options::FIELDS.iter().map(|field| field.name);
    names.filter(|name| !Regex::new(&pattern(name)).unwrap().is_match(&text)).collect()
}

#[test]
fn the_manual_names_every_option() {
    assert_eq!(missing_from("docs/generation.md", |name| format!("`{name}`")), [""; 0]);
}
