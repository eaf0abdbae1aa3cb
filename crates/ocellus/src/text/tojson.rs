//! The `tojson` filter of transformers' templates, which is Python's `json.dumps`. Jinja's own escapes HTML.

use minijinja::value::Kwargs;
use minijinja::{Error, ErrorKind, State};
use serde_json::Value;

struct Style {
    indent: Option<usize>,
    between_items: String,
    after_key: String,
}

pub fn tojson(state: &State, value: &minijinja::Value, options: Kwargs) -> Result<String, Error> {
    let invalid = |cause: String| Error::new(ErrorKind::InvalidOperation, cause);
    if options.get::<Option<bool>>("ensure_ascii")? == Some(true) {
        return Err(invalid("tojson's ensure_ascii is not supported".into()));
    }
    let sorts = options.get::<Option<bool>>("sort_keys")? == Some(true);
    let indent = options.get::<Option<u8>>("indent")?.map(usize::from);
    let [between_items, after_key] = match options.get::<Option<Vec<String>>>("separators")? {
        Some(given) => given.try_into().map_err(|_| invalid("tojson's separators are not a pair".into()))?,
        None => [if indent.is_some() { "," } else { ", " }.into(), ": ".into()],
    };
    options.assert_all_used()?;
    super::meter::charge(state, value, between_items.len() + after_key.len() + 8 * indent.unwrap_or(0))?;
    let mut value = serde_json::to_value(value).map_err(|error| invalid(error.to_string()))?;
    if sorts {
        value.sort_all_objects();
    }
    Ok(dump(&value, &Style { indent, between_items, after_key }, 0))
}

fn dump(value: &Value, style: &Style, depth: usize) -> String {
    let (open, items, close): (_, Vec<String>, _) = match value {
        Value::Array(items) if !items.is_empty() => {
            ('[', items.iter().map(|item| dump(item, style, depth + 1)).collect(), ']')
        }
        Value::Object(entries) if !entries.is_empty() => {
            let entry = |(key, item): (&String, _)| {
                format!("{}{}{}", Value::from(key.as_str()), style.after_key, dump(item, style, depth + 1))
            };
            ('{', entries.iter().map(entry).collect(), '}')
        }
        plain => return plain.to_string(),
    };
    let line =
        |depth: usize| style.indent.map(|indent| format!("\n{}", " ".repeat(indent * depth))).unwrap_or_default();
    format!(
        "{open}{}{}{}{close}",
        line(depth + 1),
        items.join(&(style.between_items.clone() + &line(depth + 1))),
        line(depth)
    )
}
