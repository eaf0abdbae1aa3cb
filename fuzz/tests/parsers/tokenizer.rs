//! The check of a `tokenizer.json`.

/// The module is private, and needs nothing else of its crate.
#[path = "../../../crates/ocellus/src/text/soundness.rs"]
mod soundness;

use ocellus_fuzz::{Parser, texts};
use serde_json::{Value, json};
use tokenizers::Tokenizer;

pub const TOKENIZER: Parser =
    Parser { name: "tokenizer", seeds: files, rounds: 1500, property: a_sound_tokenizer_never_panics };

fn files() -> Vec<Vec<u8>> {
    let start = json!({
        "id": 0, "content": "<s>", "special": true, "normalized": false, "single_word": false, "lstrip": false,
        "rstrip": false,
    });
    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": false});
    let split = json!({"type": "Split", "pattern": {"Regex": "\\s+|\\d"}, "behavior": "Isolated", "invert": false});
    let replace = |old: &str, new: &str| json!({"type": "Replace", "pattern": {"String": old}, "content": new});
    let piece = |kind: &str, id: &str| json!({kind: {"id": id, "type_id": 0}});
    let frame = json!({
        "type": "TemplateProcessing",
        "single": [piece("SpecialToken", "<s>"), piece("Sequence", "A")],
        "pair": [piece("Sequence", "A"), piece("Sequence", "B")],
        "special_tokens": {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}},
    });
    let strip = json!({"type": "Strip", "content": " ", "start": 1, "stop": 0});
    let decoders = json!([replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}, strip]);
    let model = |space: &str, merges: Value| {
        let vocab = json!({"<s>": 0, "a": 1, "b": 2, "ab": 3, space: 4, "<0x0A>": 5});
        json!({"type": "BPE", "vocab": vocab, "merges": merges, "unk_token": "<s>", "byte_fallback": true})
    };
    texts(&[
        json!({
            "added_tokens": [start], "model": model("Ġ", json!(["a b"])), "normalizer": {"type": "NFC"},
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": [split, bytes]},
            "post_processor": {"type": "Sequence", "processors": [bytes, frame]}, "decoder": bytes,
        }),
        json!({
            "added_tokens": [start], "model": model("▁", json!([["a", "b"]])), "post_processor": frame,
            "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, replace(" ", "▁")]},
            "decoder": {"type": "Sequence", "decoders": decoders},
        }),
        json!({
            "model": {"type": "Unigram", "unk_id": 0, "vocab": [["<s>", 0.0], ["▁a", -1.5], ["b", -2.0]]},
            "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false},
            "post_processor": {
                "type": "RobertaProcessing", "sep": ["b", 2], "cls": ["<s>", 0], "trim_offsets": true,
                "add_prefix_space": false,
            },
        }),
        json!({
            "model": model("▁", json!([])),
            "normalizer": {"type": "Sequence", "normalizers": [
                {"type": "Replace", "pattern": {"Regex": "^"}, "content": "▁"}, replace(" ", "▁"),
            ]},
        }),
    ])
}

/// The library catches such a panic natively, but cannot in a browser.
fn a_sound_tokenizer_never_panics(input: &[u8]) -> Option<()> {
    let file = str::from_utf8(input).ok()?;
    soundness::check(file).ok()?;
    let mut tokenizer: Tokenizer = file.parse().ok()?;
    tokenizer.with_padding(None).with_truncation(None).ok()?;
    for text in ["", " ", "<s>ab a\n12 é🐈"] {
        let encoding = tokenizer.encode_fast(text, true).ok()?;
        tokenizer.decode(encoding.get_ids(), false).ok()?;
    }
    // An answer may be any one token.
    (0..8).try_for_each(|id| tokenizer.decode(&[id], false).ok().map(drop))
}
