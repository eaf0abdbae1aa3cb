//! Preparing a JSON schema for llguidance.

use std::collections::HashMap;

use serde_json::{Value, json};

/// Between two parts of JSON there is at most a space, or a line break with its indentation.
const WHITESPACE: &str = r"\x20|\n[\x20\t]{0,20}";
/// llguidance recurses once for each level, through references too, and a browser's stack is small.
const MAX_DEPTH: usize = 128;

pub fn prepare(schema: &Value) -> Result<Value, String> {
    let mut fields = schema.as_object().ok_or("it is not an object")?.clone();
    if fields.insert("x-guidance".into(), json!({"whitespace_pattern": WHITESPACE})).is_some() {
        return Err("x-guidance could let answers through that do not match".into());
    }
    if height(schema, schema, MAX_DEPTH, &mut HashMap::new()).is_none() {
        return Err(format!("with its references it is more than {MAX_DEPTH} levels deep"));
    }
    match inexact_number(schema) {
        Some(number) => Err(format!("it has the number {number}, and only those below 2^53 can be enforced")),
        None => Ok(fields.into()),
    }
}

/// llguidance holds numbers as doubles, and would enforce a neighbour of a larger one.
fn inexact_number(value: &Value) -> Option<&Value> {
    let inexact = value.as_f64().is_some_and(|number| number.abs() >= (1u64 << 53) as f64);
    if inexact { Some(value) } else { children(value).find_map(inexact_number) }
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_object().into_iter().flat_map(|fields| fields.values()).chain(value.as_array().into_iter().flatten())
}

/// The levels below `value`, if they are within `room`. A reference back into itself adds none.
fn height<'a>(root: &'a Value, value: &'a Value, room: usize, known: &mut HashMap<&'a str, usize>) -> Option<usize> {
    let room = room.checked_sub(1)?;
    let mut tallest = 0;
    if let Some(reference) = value["$ref"].as_str() {
        if !known.contains_key(reference) {
            known.insert(reference, 0);
            // llguidance takes a path's segments literally, where a JSON pointer would unescape them.
            let target = root.pointer(&reference.trim_start_matches('#').replace('~', "~0"));
            let found = target.map_or(Some(0), |target| height(root, target, room, known))?;
            known.insert(reference, found);
        }
        tallest = Some(known[reference]).filter(|&found| found <= room)?;
    }
    for child in children(value) {
        tallest = tallest.max(height(root, child, room, known)?);
    }
    Some(tallest + 1)
}
