//! What holds of every input file and every earlier output.

use std::fs;

use ocellus_fuzz::{Parser, saved_forms, texts};
use serde_json::{Map, Value, json};

use super::journal::Journal;
use super::jsonl;
use super::key::Keys;
use super::row::{self, Content, Origin, Row};

pub const ROWS: Parser =
    Parser { name: "rows", seeds: inputs, rounds: 700, property: rows_are_the_same_however_they_were_saved };

/// Few rounds, since tidying waits for the disk.
pub const JOURNAL: Parser = Parser {
    name: "journal",
    seeds: || {
        let records = [json!({"line": 7, "text": "x, y", "key": "b"}), json!({"line": 1, "error": {}, "key": "c"})];
        texts(&[format!("{}\n\n{}\n{{\"file\":\"a\",\"key\":\"a\"}}\n{{\"line\":3,\"te", records[0], records[1])])
    },
    rounds: 100,
    property: tidying_keeps_every_answer,
};

fn inputs() -> Vec<Vec<u8>> {
    let turns = json!([{"role": "user", "content": "<image> or <image>?"}, {"role": "assistant", "content": "猫"}]);
    let swift = json!({"id": 1, "messages": turns, "images": ["a.png", {"path": "b.png"}], "audios": "c.wav"});
    let openai = json!({"custom_id": "x", "body": {"messages": [{"role": "user", "content": "Hello"}], "top_k": 5}});
    texts(&[format!("{swift}\n\n{openai}\n{openai}\n{{"), format!("{:#}", json!([swift, openai])), swift.to_string()])
}

fn rows_are_the_same_however_they_were_saved(input: &[u8]) -> Option<()> {
    let folder = tempfile::tempdir().unwrap();
    let read = |bytes: &[u8]| {
        let path = folder.path().join("rows.jsonl");
        fs::write(&path, bytes).unwrap();
        jsonl::rows(&path, &mut Keys::new(&Value::Null)).ok()
    };
    let identities =
        |rows: &[Row]| rows.iter().map(|row| (row.origin.to_string(), row.key.clone())).collect::<Vec<_>>();
    let rows = read(input)?;
    for (index, Row { key, content, .. }) in rows.iter().enumerate() {
        assert!(rows[..index].iter().all(|earlier| earlier.key != *key), "two rows have one key");
        let (Content::Json(text, _), mut heading) = (content, Map::new()) else { continue };
        if row::parse(text, folder.path(), &mut heading).is_ok() {
            let written: Value = ocellus::parse_json(text).unwrap();
            assert_eq!((heading.get("id"), heading.get("custom_id")), (written.get("id"), written.get("custom_id")));
        }
    }
    // Zeros and marks would leave the encoding in doubt.
    let text = str::from_utf8(input).ok().filter(|text| !text.contains(['\0', '\u{feff}']))?;
    for saved in saved_forms(&text.replace('\n', "\r\n")) {
        assert_eq!(identities(&read(&saved).unwrap_or_default()), identities(&rows));
    }
    Some(())
}

fn tidying_keeps_every_answer(input: &[u8]) -> Option<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("answers.jsonl");
    let row = |line, key: &str| Row {
        origin: Origin::Line(line),
        key: key.into(),
        content: Content::Unreadable(String::new()),
    };
    let rows = [row(1, "a"), row(2, "b"), row(3, "c")];
    let answered = |journal: &Journal| rows.iter().map(|row| journal.has(&row.key)).collect::<Vec<_>>();
    fs::write(&path, input).unwrap();
    let opened = Journal::open(&path, &rows, false).ok();
    let Some(mut journal) = opened else {
        assert_eq!(fs::read(&path).unwrap(), input, "a refused file was changed");
        return None;
    };
    let before = answered(&journal);
    assert!(journal.tidy().is_ok());
    drop(journal);
    let lines = fs::read(&path).unwrap().split_inclusive(|&byte| byte == b'\n').count();
    assert_eq!(lines, before.iter().filter(|&&has| has).count());
    assert_eq!(Journal::open(&path, &rows, false).ok().map(|journal| answered(&journal)), Some(before));
    Some(())
}
