//! The generation flags, made from the library's list of options.

use std::path::Path;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use ocellus::{OptionField, OptionForm, Options};
use serde_json::{Map, Value};

use crate::failure::Failure;
use crate::files;

pub struct OptionArguments(ArgMatches);

impl OptionArguments {
    pub fn options(&self) -> Result<Options, Failure> {
        options_of(&self.settings()?)
    }

    /// The flags that were given, by the names of their options.
    pub fn settings(&self) -> Result<Map<String, Value>, Failure> {
        let mut settings = Map::new();
        for &OptionField { name, form, .. } in Options::FIELDS {
            let value = match (form, self.texts(name).as_slice()) {
                (OptionForm::Switch, _) if self.0.get_flag(name) => true.into(),
                (OptionForm::Switch, _) if self.0.get_flag(&negated(name)) => false.into(),
                (OptionForm::Switch, _) | (_, []) => continue,
                (OptionForm::Texts, texts) => texts.into(),
                (OptionForm::Text, [text, ..]) => (*text).into(),
                (OptionForm::Document, [path, ..]) => document(name, Path::new(path))?,
                (OptionForm::Value(_), [text, ..]) => literal(text),
            };
            settings.insert(name.into(), value);
        }
        for name in lacking() {
            settings.extend(self.texts(name).into_iter().map(|text| (name.to_owned(), literal(text))));
        }
        Ok(settings)
    }

    fn texts(&self, name: &str) -> Vec<&str> {
        self.0.try_get_many::<String>(name).into_iter().flatten().flatten().map(String::as_str).collect()
    }
}

pub fn options_of(settings: &Map<String, Value>) -> Result<Options, Failure> {
    let mut options = Options::default();
    settings.iter().try_for_each(|(name, value)| options.set(name, value))?;
    Ok(options)
}

/// JSON, or a list without its brackets, or a number as Rust reads it. Anything else is a word.
pub fn literal(text: &str) -> Value {
    let json = |text: &str| serde_json::from_str::<Value>(text).ok().filter(|value| !value.is_null());
    let list = || json(&format!("[{text}]")).filter(|_| text.contains(','));
    let number = || text.parse().ok().and_then(serde_json::Number::from_f64).map(Value::Number);
    json(text).or_else(list).or_else(number).unwrap_or_else(|| text.into())
}

pub fn document(name: &str, path: &Path) -> Result<Value, Failure> {
    let what = format!("{} file", flag(name));
    match ocellus::parse_json(files::read_text(&what, path)?.as_bytes()) {
        Ok(Value::Null) => Err(files::unreadable(&what, path, "it holds null; write a JSON object")),
        parsed => parsed.map_err(|error| files::unreadable(&what, path, format!("it is not valid JSON: {error}"))),
    }
}

pub fn flag(name: &str) -> String {
    format!("--{}", hyphenated(name))
}

fn hyphenated(name: &str) -> String {
    name.replace('_', "-")
}

fn negated(name: &str) -> String {
    format!("no_{name}")
}

/// These have hidden flags, so that they are refused for what they are, and accepted when neutral.
fn lacking() -> impl Iterator<Item = &'static str> {
    Options::foreign_names().filter(|(_, own)| own.is_none()).map(|(name, _)| name)
}

fn named(name: &str) -> Arg {
    Arg::new(name.to_owned()).long(hyphenated(name))
}

fn flags_of(field: &OptionField) -> Vec<Arg> {
    let aliases =
        Options::foreign_names().filter(|(_, own)| *own == Some(field.name)).map(|(name, _)| hyphenated(name));
    let flag = named(field.name).help_heading(field.group).help(field.help).aliases(aliases);
    match field.form {
        OptionForm::Switch => {
            let off = named(&negated(field.name)).action(ArgAction::SetTrue).overrides_with(field.name);
            vec![flag.action(ArgAction::SetTrue), off.help_heading(field.group).help("The opposite")]
        }
        OptionForm::Value(words) if words.starts_with("true|") => {
            let flag = flag.value_parser(words.split('|').collect::<Vec<_>>()).hide_possible_values(true);
            vec![flag.value_name(words).num_args(0..=1).default_missing_value("true")]
        }
        OptionForm::Value(placeholder) => {
            // The parser takes one negative number for a value, but not a list that begins with one.
            vec![flag.value_name(placeholder).allow_hyphen_values(field.name == "region")]
        }
        OptionForm::Text => vec![flag.value_name("TEXT").allow_hyphen_values(true)],
        OptionForm::Texts => {
            let flag = flag.help(format!("{}; repeat the flag for several", field.help));
            vec![flag.value_name("TEXT").allow_hyphen_values(true).action(ArgAction::Append)]
        }
        OptionForm::Document => vec![flag.value_name("FILE")],
    }
}

impl Args for OptionArguments {
    fn augment_args(command: Command) -> Command {
        let hidden = lacking().map(|name| named(name).hide(true).num_args(0..=1).default_missing_value("true"));
        command.args(Options::FIELDS.iter().flat_map(flags_of).chain(hidden))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for OptionArguments {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}
