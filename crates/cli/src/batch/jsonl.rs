//! The rows of a JSONL file, or of a JSON array.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::key::Keys;
use super::row::{Content, Origin, Row};
use crate::failure::Failure;
use crate::files::{self, unreadable};

/// A row that cannot be read is still a row. Only a file in which none can is refused.
pub fn rows(path: &Path, keys: &mut Keys) -> Result<Vec<Row>, Failure> {
    let bytes = files::to_utf8(read(path).map_err(|it| unreadable("input", path, format!("{it}; check the path")))?);
    let folder: Arc<Path> = path.parent().unwrap_or(Path::new("")).into();
    let mut has_request = false;
    let mut row = |(index, text): (usize, &[u8])| {
        // Spacing and escapes do not make a row another one.
        let value = serde_json::from_slice::<Value>(text).ok();
        has_request |= value.as_ref().is_some_and(|it| !it["messages"].is_null() || !it["body"].is_null());
        let text = value.map_or_else(|| text.to_vec(), |value| value.to_string().into_bytes());
        Row { origin: Origin::Line(index + 1), key: keys.next(&text), content: Content::Json(text, folder.clone()) }
    };
    let rows: Vec<Row> = match serde_json::from_slice(&bytes) {
        Ok(Value::Array(items)) => {
            items.iter().enumerate().map(|(index, item)| row((index, item.to_string().as_bytes()))).collect()
        }
        Ok(Value::Object(_)) => vec![row((0, &bytes[..]))],
        _ => {
            let lines = bytes.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).enumerate();
            lines.filter(|(_, line)| !line.is_empty()).map(row).collect()
        }
    };
    if !has_request {
        let example = r#"{"messages": [{"role": "user", "content": "Hello"}]}"#;
        return Err(unreadable("input", path, format!("no line of it is a request, such as {example}")));
    }
    Ok(rows)
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    if path.as_os_str() != "-" {
        return std::fs::read(path);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map(|_| bytes)
}
