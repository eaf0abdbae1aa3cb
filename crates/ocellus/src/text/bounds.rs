//! Limits on a chat template where the engine's fuel does not reach: what it walks by recursion, and unmetered.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, State, Value};

/// The longest published templates have some 20 KB.
const MAX_SOURCE_BYTES: usize = 1 << 20;
/// The compiler recurses for each operator of a chain and for each `elif`, and a browser's stack is small.
const MAX_TAG_TOKENS: usize = 1000;
const MAX_BRANCHES: usize = 250;
const MAX_VALUE_DEPTH: usize = 32;

/// Refuses a source that would exhaust the stack or the memory while it is compiled.
pub fn check_source(source: &str, syntax: &SyntaxConfig) -> Result<(), Error> {
    let refuse = |cause: &'static str| Err(Error::new(ErrorKind::SyntaxError, cause));
    if source.len() > MAX_SOURCE_BYTES {
        return refuse("it is far too long for a template");
    }
    let (mut in_tag, mut branches) = (0, 0);
    // The compiler reports a syntax error, with its line.
    for (token, _) in tokenize(source, false, syntax.clone()).map_while(Result::ok) {
        in_tag = if matches!(token, Token::BlockStart | Token::VariableStart) { 0 } else { in_tag + 1 };
        branches += usize::from(matches!(token, Token::Ident("elif")));
        if in_tag > MAX_TAG_TOKENS || branches > MAX_BRANCHES {
            return refuse("an expression or a chain of conditions is far too long");
        }
    }
    Ok(())
}

/// Pays ahead for writing out a list or a map, at `padding` more bytes an item. One that holds itself, or one list
/// twice at each level, is small to hold and endless to write.
pub fn charge(state: &State, value: &Value, padding: usize) -> Result<(), Error> {
    charge_below(state, value, padding, MAX_VALUE_DEPTH)
}

fn charge_below(state: &State, value: &Value, padding: usize, room: usize) -> Result<(), Error> {
    if !matches!(value.kind(), ValueKind::Seq | ValueKind::Map | ValueKind::Iterable) {
        return Ok(());
    }
    let room = room.checked_sub(1).ok_or_else(|| Error::new(ErrorKind::OutOfFuel, "a value is nested too deeply"))?;
    for item in value.try_iter()? {
        let entry = if value.kind() == ValueKind::Map { value.get_item(&item).ok() } else { None };
        for each in [item].into_iter().chain(entry) {
            state.consume_fuel((8 + (each.as_str().map_or(0, str::len) + padding) / 8) as u64)?;
            charge_below(state, &each, padding, room)?;
        }
    }
    Ok(())
}
