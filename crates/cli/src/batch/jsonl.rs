//! The rows of a JSONL file, or of a JSON array.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use ocellus::{nearest, parse_json};
use serde_json::Value;

use super::key::Keys;
use super::row::{Content, Origin, Row};
use crate::failure::Failure;
use crate::files::{self, unreadable};

/// A row that cannot be read is still a row. Only a file in which none can is refused.
pub fn rows(path: &Path, keys: &mut Keys) -> Result<Vec<Row>, Failure> {
    let bytes = read(path).map_err(|error| files::failed_read("input", path, &error))?;
    let folder: Arc<Path> = path.parent().unwrap_or(Path::new("")).into();
    let (mut has_request, mut misspelt) = (false, None);
    let mut row = |(index, text): (usize, &[u8])| {
        // Spacing and escapes do not make a row another one.
        let value = parse_json::<Value>(text).ok();
        has_request |= value.as_ref().is_some_and(|it| !it["messages"].is_null() || !it["body"].is_null());
        if !has_request && misspelt.is_none() {
            let mut names = value.iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
            misspelt = names.find(|name| *name != "messages" && nearest(name, ["messages"]).is_some()).cloned();
        }
        let text = value.map_or_else(|| text.to_vec(), |value| value.to_string().into_bytes());
        Row { origin: Origin::Line(index + 1), key: keys.next(&text), content: Content::Json(text, folder.clone()) }
    };
    let rows: Vec<Row> = match parse_json(&bytes) {
        Ok(Value::Array(items)) => {
            items.iter().enumerate().map(|(index, item)| row((index, item.to_string().as_bytes()))).collect()
        }
        Ok(Value::Object(_)) => vec![row((0, &bytes[..]))],
        // Taken line by line, a broken array would fail in every row, for a reason that is not the cause.
        Err(error) if bytes.trim_ascii().starts_with(b"[") && !lines(&bytes).take(1).all(|(_, line)| is_json(line)) => {
            return Err(unreadable("input", path, format!("it is not a valid JSON array: {error}")));
        }
        _ => lines(&bytes).map(row).collect(),
    };
    if !has_request {
        let example = r#"{"messages": [{"role": "user", "content": "Hello"}]}"#;
        let hint = misspelt.map(|name| format!("; did you mean messages for {name:?}?"));
        let hint = hint.or_else(|| syntax_hint(&bytes)).unwrap_or_default();
        return Err(unreadable("input", path, format!("no line of it is a request, such as {example}{hint}")));
    }
    Ok(rows)
}

/// About the first line that is not JSON, unless the file is JSON as a whole.
fn syntax_hint(bytes: &[u8]) -> Option<String> {
    let fault = |(index, line): (usize, &[u8])| Some((index + 1, parse_json::<Value>(line).err()?));
    let (line, error) = lines(bytes).find_map(fault).filter(|_| !is_json(bytes))?;
    let error = error.to_string().replace(" line 1 column", " column");
    Some(format!("; line {line} is not JSON ({error}); put each request on one line, as `jq -c .` does"))
}

/// Those that are not blank, with their places. Files that were joined have a byte-order mark where each began.
fn lines(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let lines = bytes.split(|&byte| byte == b'\n');
    let lines = lines.map(|line| line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii());
    lines.enumerate().filter(|(_, line)| !line.is_empty())
}

fn is_json(text: &[u8]) -> bool {
    parse_json::<Value>(text).is_ok()
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path.as_os_str() == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    files::utf8(source)?.read_to_end(&mut bytes).map(|_| bytes)
}
