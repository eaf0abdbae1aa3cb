//! Small changes to an input. JSON mostly stays JSON, so that the change gets past the syntax.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::LONGEST_INPUT;

const WORDS: [u32; 9] = [0, 1, 7, 255, 65_535, 1_000_000, 0x7fff_ffff, 0x8000_0000, u32::MAX];

const NUMBERS: &str = "0 1 -1 2 3 0.5 -0.0 1e-30 1e39 1e308 1000 65536 1000000000 4294967295 4294967296 \
    9007199254740993 9223372036854775807 -9223372036854775808 18446744073709551615";

const TEXTS: [&str; 20] = [
    "", " ", "\n", "\r\n", "\0", "\x1b[2J", "\u{feff}", "é", "猫", "🐈", "٣", "..", "../", "/", "\\", "\"", "'", "%",
    "@", "#",
];

/// `input` after one to three changes, which may borrow from the `seeds`.
pub(crate) fn mutated(input: &[u8], seeds: &[Vec<u8>], random: &mut Rng) -> Vec<u8> {
    let mut bytes = input.to_vec();
    for _ in 0..random.choice([1, 1, 2, 3]).unwrap() {
        let donor = random.choice(seeds).unwrap();
        match serde_json::from_slice::<Value>(&bytes) {
            Ok(mut value) if random.u8(..8) > 0 => {
                change_json(&mut value, &mut serde_json::from_slice::<Value>(donor).unwrap_or_default(), random);
                bytes = value.to_string().into_bytes();
            }
            _ => change_bytes(&mut bytes, donor, random),
        }
    }
    bytes.truncate(LONGEST_INPUT);
    bytes
}

fn number(random: &mut Rng) -> &'static str {
    random.choice(NUMBERS.split(' ').collect::<Vec<_>>()).unwrap()
}

fn change_bytes(bytes: &mut Vec<u8>, donor: &[u8], random: &mut Rng) {
    // Headers come first, and hold most of what is parsed.
    let reach = if random.bool() { bytes.len().min(128) } else { bytes.len() };
    let start = random.usize(..=reach);
    let word = random.choice(WORDS).unwrap();
    let (removed, inserted): (usize, Vec<u8>) = match random.u8(..11) {
        0 => (1, vec![random.u8(..)]),
        1 => (1, vec![bytes.get(start).unwrap_or(&0) ^ (1u8 << random.u8(..8))]),
        2 => (4, word.to_be_bytes().into()),
        3 => (4, word.to_le_bytes().into()),
        4 => (random.usize(1..32), Vec::new()),
        5 => (bytes.len(), Vec::new()),
        6 => return bytes.truncate(bytes.len().saturating_sub(random.usize(1..16))),
        7 => (0, bytes[start..bytes.len().min(start + random.usize(1..64))].repeat(random.usize(1..8))),
        8 => (random.usize(..8), donor.iter().skip(random.usize(..=donor.len())).take(32).copied().collect()),
        9 => (bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count(), number(random).into()),
        _ => (0, random.choice(TEXTS).unwrap().into()),
    };
    let end = bytes.len().min(start + removed);
    bytes.splice(start..end, inserted);
}

/// The value itself, or one somewhere below it.
fn part<'a>(value: &'a mut Value, random: &mut Rng) -> &'a mut Value {
    let count = value.as_array().map(Vec::len).or(value.as_object().map(|fields| fields.len())).unwrap_or(0);
    if count == 0 || random.u8(..6) == 0 {
        return value;
    }
    let index = random.usize(..count);
    match value {
        Value::Array(items) => part(&mut items[index], random),
        Value::Object(fields) => part(fields.values_mut().nth(index).unwrap(), random),
        other => other,
    }
}

fn change_json(whole: &mut Value, donor: &mut Value, random: &mut Rng) {
    let (target, gift) = (part(whole, random), part(donor, random).take());
    match (target, random.u8(..8)) {
        (target, 0) => *target = gift,
        (target, 1) => {
            let wrapped = json!([target.take()]);
            *target = random.choice([json!(null), json!(true), json!(""), json!([]), json!({}), wrapped]).unwrap();
        }
        (Value::Bool(flag), _) => *flag = !*flag,
        (Value::Number(count), 2 | 3) if count.is_u64() => {
            *count = count.as_u64().unwrap().wrapping_add_signed(random.i64(-2..=2)).into();
        }
        (Value::String(text), _) => {
            let mut bytes = text.as_bytes().to_vec();
            change_bytes(&mut bytes, gift.as_str().unwrap_or_default().as_bytes(), random);
            *text = String::from_utf8_lossy(&bytes).into();
        }
        (Value::Array(items), 2..=4) if !items.is_empty() => drop(items.remove(random.usize(..items.len()))),
        (Value::Array(items), _) => items.push(items.first().cloned().unwrap_or(gift)),
        (Value::Object(fields), 2..=4) => {
            let name = random.choice(fields.keys()).cloned();
            fields.retain(|other, _| Some(other) != name.as_ref());
        }
        (Value::Object(fields), _) => {
            let field = gift.as_object().or(donor.as_object()).and_then(|given| random.choice(given));
            fields.extend(field.map(|(name, value)| (name.clone(), value.clone())));
        }
        (target, _) => *target = serde_json::from_str(number(random)).unwrap(),
    }
}
