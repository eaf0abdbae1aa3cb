//! JSON as deep as a schema may be. serde_json stops at 127 levels, or with a feature at none.

use serde::de::{DeserializeOwned, Error as _};
use serde_json::{Deserializer, Error, Map, Result, Value};

use crate::constraint::DEEPEST_SCHEMA;

/// With room for the request or the config around a schema.
const DEEPEST: usize = DEEPEST_SCHEMA + 8;

/// As `serde_json::from_slice`, for a text that may hold a schema as deep as `schema_depth` can be raised.
pub fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match serde_json::from_slice(bytes) {
        Err(error) if error.to_string().starts_with("recursion limit") => {
            let mut reader = Reader { bytes, at: 0 };
            let value = reader.value(DEEPEST)?;
            if reader.rest().is_empty() { serde_json::from_value(value) } else { Err(reader.fault()) }
        }
        outcome => outcome,
    }
}

/// Reads the brackets, and leaves all between them to serde_json.
struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Reader<'a> {
    fn value(&mut self, room: usize) -> Result<Value> {
        let room =
            room.checked_sub(1).ok_or_else(|| Error::custom(format!("it is more than {DEEPEST} levels deep")))?;
        if self.takes(b'[') {
            let mut items = Vec::new();
            while self.has_more(b']', items.is_empty())? {
                items.push(self.value(room)?);
            }
            Ok(Value::Array(items))
        } else if self.takes(b'{') {
            let mut fields = Map::new();
            while self.has_more(b'}', fields.is_empty())? {
                let (Value::String(name), true) = (self.scalar()?, self.takes(b':')) else { return Err(self.fault()) };
                fields.insert(name, self.value(room)?);
            }
            Ok(Value::Object(fields))
        } else {
            self.scalar()
        }
    }

    fn scalar(&mut self) -> Result<Value> {
        let mut values = Deserializer::from_slice(self.rest()).into_iter::<Value>();
        let value = values.next().and_then(Result::ok).ok_or_else(|| self.fault())?;
        self.at += values.byte_offset();
        Ok(value)
    }

    fn has_more(&mut self, closing: u8, is_first: bool) -> Result<bool> {
        if self.takes(closing) {
            return Ok(false);
        }
        if is_first || self.takes(b',') { Ok(true) } else { Err(self.fault()) }
    }

    fn takes(&mut self, byte: u8) -> bool {
        let is_next = self.rest().first() == Some(&byte);
        self.at += usize::from(is_next);
        is_next
    }

    /// Skips whitespace.
    fn rest(&mut self) -> &'a [u8] {
        self.at += self.bytes[self.at..].iter().take_while(|&byte| b" \t\r\n".contains(byte)).count();
        &self.bytes[self.at..]
    }

    fn fault(&self) -> Error {
        Error::custom(format!("syntax error at byte {}", self.at + 1))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::parse_json;

    fn nested(text: &str, levels: usize) -> String {
        format!("{}{text}{}", "[".repeat(levels), "]".repeat(levels))
    }

    #[test]
    fn a_deep_text_is_read_as_serde_json_reads_a_shallow_one() {
        let valid = [r#" { "a]" : [1, -2.5e3 ,"\"\u00e9"], "b":{},"a]":null } "#, "", "true,false", "[ ],{ }"];
        let invalid =
            ["1,", ",1", "1 2", "{1:2}", r#"{"a" 1}"#, r#"{"a":1,}"#, "{[]:1}", "[}", "tru", "01", "\"a", "]"];
        for (text, is_valid) in valid.map(|text| (text, true)).into_iter().chain(invalid.map(|text| (text, false))) {
            let shallow = serde_json::from_str::<Value>(&nested(text, 1)).ok();
            assert_eq!(shallow.is_some(), is_valid, "{text}");
            let expected = shallow.map(|value| (1..300).fold(value, |inner, _| Value::Array(vec![inner])));
            assert!(parse_json::<Value>(nested(text, 300).as_bytes()).ok() == expected, "{text}");
        }
    }

    #[test]
    fn a_text_that_would_overflow_the_stack_is_refused() {
        let error = parse_json::<Value>(nested("", 1_000_000).as_bytes()).unwrap_err();
        assert!(error.to_string().contains("levels deep"), "{error}");
    }
}
