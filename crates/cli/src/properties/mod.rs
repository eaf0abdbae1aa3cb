//! Properties of the parsers that need the library or are private to the command. `cargo xtask fuzz` runs them too.
//!
//! They only parse: no file or URL that an input names is read.

mod models;
mod requests;
mod settings;
mod templates;

use ocellus_fuzz::check;

use crate::{batch, chat, serve};

#[test]
fn settings() {
    use settings::{CONFIG, DEEP_JSON, OPTIONS, REGEX, SCHEMA};
    check("settings", &[CONFIG, OPTIONS, SCHEMA, REGEX, DEEP_JSON, models::MODEL, templates::TEMPLATE]);
}

#[test]
fn requests() {
    use batch::properties::{JOURNAL, ROWS};
    use requests::{LOCATION, REQUEST};
    check("requests", &[REQUEST, LOCATION, ROWS, JOURNAL, chat::properties::COMMAND, serve::properties::ACCESS]);
}
