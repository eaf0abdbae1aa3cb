//! Preparing a JSON schema for llguidance.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};

/// Between two parts of JSON there is at most a space, or a line break with its indentation.
const WHITESPACE: &str = r"\x20|\n[\x20\t]{0,20}";
/// How far `schema_depth` can be raised. llguidance recurses once for each level, and a browser's stack is small.
pub const DEEPEST_SCHEMA: usize = if cfg!(target_family = "wasm") { 256 } else { 512 };
/// It recurses for each property of an object too, and takes time with the square of their number.
const MOST_NAMES: usize = if cfg!(target_family = "wasm") { 2_000 } else { 10_000 };

/// Counts through references too, and goes no deeper than `levels` itself.
pub fn is_within_depth(schema: &Value, levels: usize) -> bool {
    height(schema, schema, levels, &mut HashMap::new()).is_some()
}

pub fn prepare(schema: &Value) -> Result<Value, String> {
    if !schema.is_object() {
        return Err("it is not an object".into());
    }
    if !is_within_depth(schema, DEEPEST_SCHEMA) {
        return Err(format!("with its references it is more than {DEEPEST_SCHEMA} levels deep"));
    }
    if count_names(schema) > MOST_NAMES {
        return Err(format!("it has more than {MOST_NAMES} different keys and required names"));
    }
    if let Some(number) = inexact_number(schema) {
        return Err(format!("it has the number {number}, and only those below 2^53 can be enforced"));
    }
    let mut schema = schema.clone();
    mend(&mut schema)?;
    schema["x-guidance"] = json!({"whitespace_pattern": WHITESPACE});
    Ok(schema)
}

/// Rewrites or refuses what llguidance would not enforce, in a schema or a list of them and in all below.
fn mend(schema: &mut Value) -> Result<(), String> {
    let fields = match schema {
        Value::Array(schemas) => return schemas.iter_mut().try_for_each(mend),
        Value::Object(fields) => fields,
        _ => return Ok(()),
    };
    if fields.contains_key("x-guidance") {
        return Err("x-guidance could let answers through that do not match".into());
    }
    // It counts a key that is written twice as two properties.
    let required = fields.get("required").and_then(Value::as_array).map_or(0, Vec::len);
    if fields.get("minProperties").and_then(Value::as_f64).is_some_and(|least| least > required.max(1) as f64) {
        return Err("minProperties can be enforced only up to the number of required properties".into());
    }
    fields.retain(|keyword, value| !(keyword == "uniqueItems" && *value == false));
    exclude_whole_bound(fields, "exclusiveMinimum", ["maximum", "exclusiveMaximum"], 1.0);
    exclude_whole_bound(fields, "exclusiveMaximum", ["minimum", "exclusiveMinimum"], -1.0);

    fields.iter_mut().try_for_each(|(keyword, value)| match (keyword.as_str(), value) {
        ("const" | "enum" | "default" | "examples", _) => Ok(()),
        ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
            named.values_mut().try_for_each(mend)
        }
        (_, value) => mend(value),
    })
}

/// llguidance lets a whole exclusive bound through if the range leads away from zero and ends before the next whole
/// number. Moving the bound a little `inwards` avoids that.
fn exclude_whole_bound(fields: &mut Map<String, Value>, keyword: &str, opposites: [&str; 2], inwards: f64) {
    let number = |keyword: &str| fields.get(keyword)?.as_f64();
    let Some(bound) = number(keyword).filter(|bound| bound.fract() == 0.0 && bound * inwards >= 0.0) else { return };
    let width = opposites.into_iter().filter_map(number).map(|other| (other - bound).abs()).fold(1.0, f64::min);
    let step = 10f64.powi(width.max(1e-100).log10().floor() as i32 - 6);
    fields.insert(keyword.into(), json!(inwards * (bound.abs() + step).max(bound.abs().next_up())));
}

/// llguidance holds numbers as doubles, and would enforce a neighbour of a larger one.
fn inexact_number(value: &Value) -> Option<&Value> {
    let inexact = value.as_f64().is_some_and(|number| number.abs() >= (1u64 << 53) as f64);
    if inexact { Some(value) } else { children(value).find_map(inexact_number) }
}

/// Those of the whole schema, since `allOf`, `$ref` and `const` can make any of them the properties of one object.
fn count_names(schema: &Value) -> usize {
    let (mut names, mut open) = (HashSet::new(), vec![schema]);
    while let Some(value) = open.pop() {
        names.extend(value.as_object().into_iter().flat_map(Map::keys).map(String::as_str));
        names.extend(value["required"].as_array().into_iter().flatten().filter_map(Value::as_str));
        open.extend(children(value));
    }
    names.len()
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
