//! Misspelt keywords in a JSON schema. The standard ignores what it does not know, so they would constrain nothing.

use serde_json::Value;

use crate::Error;
use crate::spelling::nearest;

/// The keywords that decide which answers match.
const CONSTRAINING: &str = "type enum const $ref $defs definitions anyOf oneOf allOf items prefixItems \
    additionalItems minItems maxItems uniqueItems properties additionalProperties patternProperties required \
    minProperties maxProperties minLength maxLength pattern format minimum maximum exclusiveMinimum exclusiveMaximum \
    multipleOf";

const TYPES: &str = "object array string number integer boolean null";
/// A shorter one is close to a keyword by chance.
const SHORTEST_WORD: usize = 4;

/// Other unknown keywords are let through: tools add their own, such as `nullable` and `x-order`.
pub fn check(root: &Value) -> Result<(), Error> {
    let refuse = |cause: String| Err(Error::InvalidPattern { name: "json_schema", cause });
    let is_known = |keyword: &str| CONSTRAINING.split(' ').any(|known| known == keyword);
    if root["schema"].is_object() && root.as_object().is_some_and(|fields| !fields.keys().any(|key| is_known(key))) {
        return refuse("it only wraps a schema, which is the object under \"schema\"".into());
    }
    let mut open = vec![root];
    while let Some(schema) = open.pop() {
        open.extend(schema.as_array().into_iter().flatten());
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            match keyword.as_str() {
                "properties" | "patternProperties" | "$defs" | "definitions" => {
                    open.extend(value.as_object().into_iter().flat_map(|named| named.values()));
                }
                "anyOf" | "oneOf" | "allOf" | "items" | "prefixItems" | "additionalItems" | "additionalProperties" => {
                    open.push(value);
                }
                other if is_known(other) || other.starts_with("x-") || other.starts_with('$') => {}
                other => {
                    if let Some(right) = nearest(other, CONSTRAINING.split(' '))
                        && schema.get(right).is_none()
                        && could_mean(other, value, right)
                    {
                        return refuse(format!("{other:?} is not a keyword (did you mean {right}?)"));
                    }
                }
            }
        }
    }
    Ok(())
}

/// Whether a `word` that is close to the keyword `right` is used as that, and not as an annotation.
fn could_mean(word: &str, value: &Value, right: &str) -> bool {
    let is_type = |name: &Value| TYPES.split(' ').any(|known| name == known);
    let has_shape = match right {
        "type" => is_type(value) || value.as_array().is_some_and(|names| names.iter().all(is_type)),
        // It takes any value, so only the word can tell it from `cost` or `counts`.
        "const" => word.len() == right.len(),
        "enum" | "required" | "anyOf" | "oneOf" | "allOf" | "prefixItems" => value.is_array(),
        "$ref" | "pattern" | "format" => value.is_string(),
        "$defs" | "definitions" | "properties" | "patternProperties" => value.is_object(),
        "items" | "additionalItems" | "additionalProperties" => value.is_object() || value.is_boolean(),
        "uniqueItems" => value.is_boolean(),
        _ => value.is_number(),
    };
    has_shape && (word.len() >= SHORTEST_WORD || right.strip_prefix('$') == Some(word))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::check;

    #[test]
    fn a_misspelt_keyword_is_found_at_any_depth() {
        let cases = [
            (json!({"requierd": ["a"]}), "required"),
            (json!({"properties": {"a": {"anyOf": [{"max_length": 3}]}}}), "maxLength"),
            (json!({"$defs": {"a": {"items": {"ref": "#"}}}}), "$ref"),
            (json!({"tpye": "string"}), "type"),
            (json!({"cnost": 3}), "const"),
        ];
        for (schema, right) in cases {
            let message = check(&schema).unwrap_err().to_string();
            assert!(message.contains(&format!("did you mean {right}?")), "{message}");
        }
        assert!(check(&json!({"name": "reply", "schema": {"type": "object"}})).is_err());
    }

    #[test]
    fn names_data_and_other_keywords_are_left_alone() {
        let schema = json!({
            "$schema": "", "$id": "", "id": "", "$comment": "", "title": "", "description": "", "deprecated": false,
            "nullable": true, "name": "", "x-type": "", "discriminator": {"propertyName": "item"},
            "properties": {"item": {"const": {"typ": 1}, "default": {"typ": 1}, "example": {"typ": 1}}},
        });
        check(&schema).unwrap();
    }

    #[test]
    fn annotations_that_are_close_to_a_keyword_are_left_alone() {
        let schemas = [
            json!({"definition": "a thing", "$type": "string", "cost": 3, "counts": 3, "num": 1, "types": ["Foo"]}),
            json!({"num": [1]}),
            json!({"format": "date", "formal": "yes"}),
        ];
        schemas.iter().for_each(|schema| check(schema).unwrap());
    }
}
