//! Runs requests, checks what holds for every stream, and makes the random inputs of the property tests.

use std::cell::RefCell;

use fastrand::Rng;
use ocellus::{
    Answer, DeviceChoice, Error, Event, FinishReason, Loader, Message, Model, Options, Request, Stage, TokenLogprob,
    block_on,
};
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use crate::{DEVICES, TINY_LLAMA, TINY_LLAMA_F16, in_repository, list, read_json};

/// What a [`Subject`] is asked.
pub const PROMPT: &str = "Say it again: the green picture and the café, one thing that is in the image.";

pub fn load(folder: &str, device: DeviceChoice) -> Model {
    block_on(Loader::new().device(device).load(in_repository(folder).to_str().unwrap())).unwrap()
}

pub fn options(json: &Value) -> Options {
    serde_json::from_value(json.clone()).unwrap_or_else(|error| panic!("{error} in {json}"))
}

/// The fields of both objects; those of `more` win.
pub fn merged(base: &Value, more: Value) -> Value {
    let fields = [base, &more].into_iter().flat_map(|object| object.as_object().unwrap().clone());
    Value::Object(fields.collect())
}

/// A whole stream.
pub struct Run {
    /// All but the last.
    pub events: Vec<Event>,
    pub answer: Answer,
}

/// One of an answer's sequences.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub text: String,
    pub token_ids: Vec<u32>,
    pub finish_reason: FinishReason,
}

impl Run {
    /// How many progress events the stage had.
    pub fn steps(&self, stage: Stage) -> usize {
        self.events.iter().filter(|event| stage_of(event) == Some(stage)).count()
    }

    pub fn pieces(&self) -> Vec<&str> {
        self.events
            .iter()
            .filter_map(|event| if let Event::Text(piece) = event { Some(&**piece) } else { None })
            .collect()
    }

    pub fn best(&self) -> Outcome {
        let Answer { text, token_ids, finish_reason, .. } = self.answer.clone();
        Outcome { text, token_ids, finish_reason }
    }

    /// Every sequence, whether one or several were asked for.
    pub fn outcomes(&self) -> Vec<Outcome> {
        let Some(sequences) = self.answer.sequences.clone() else { return vec![self.best()] };
        sequences
            .into_iter()
            .map(|each| Outcome { text: each.text, token_ids: each.token_ids, finish_reason: each.finish_reason })
            .collect()
    }
}

pub fn stage_of(event: &Event) -> Option<Stage> {
    if let Event::Progress { stage, .. } = event { Some(*stage) } else { None }
}

/// Follows a generation to its end, cancelling at each event that `cancel` picks. Checks that the pieces are not empty
/// and join to the text, and that the answer repeats the best sequence.
pub fn stream(model: &Model, request: Request, mut cancel: impl FnMut(&Event) -> bool) -> Run {
    let (mut generation, mut events) = (model.generate(request), Vec::new());
    let run = loop {
        match block_on(generation.next_event()).unwrap().unwrap() {
            Event::Done(answer) => break Run { events, answer: *answer },
            event => {
                if cancel(&event) {
                    generation.cancel();
                }
                events.push(event);
            }
        }
    };
    assert!(!run.pieces().contains(&""));
    assert_eq!(run.pieces().concat(), run.answer.text, "the pieces are not the text of {:?}", run.answer.token_ids);
    assert_eq!(run.outcomes().first(), Some(&run.best()));
    run
}

/// The error that a request gets in place of its first event.
pub fn refusal(model: &Model, request: Request) -> Option<Error> {
    block_on(model.generate(request).next_event()).err()
}

/// Checks that two runs report the same tokens with the same log probabilities.
pub fn assert_same_logprobs(actual: &Option<Vec<TokenLogprob>>, expected: &Option<Vec<TokenLogprob>>) {
    let (actual, expected) = (actual.as_ref().unwrap(), expected.as_ref().unwrap());
    assert_eq!(actual.len(), expected.len());
    for (actual, expected) in actual.iter().zip(expected) {
        assert_eq!((actual.chosen.token_id, actual.top.len()), (expected.chosen.token_id, expected.top.len()));
        for (actual, expected) in actual.top.iter().zip(&expected.top).chain([(&actual.chosen, &expected.chosen)]) {
            assert!((actual.logprob - expected.logprob).abs() < 1e-3, "{actual:?} is not {expected:?}");
        }
    }
}

/// Says what a test was doing, if it fails while this lives.
pub struct Context(pub String);

impl Drop for Context {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("failed with {}", self.0);
        }
    }
}

/// A text model beside the `tokenizers` crate's own reading of its tokenizer.
pub struct Subject {
    pub model: Model,
    pub tokenizer: Tokenizer,
    pub stop_tokens: Vec<u32>,
    pub prompt_token_ids: Vec<u32>,
    /// The token of each byte.
    byte_tokens: Vec<u32>,
    last_options: RefCell<Context>,
}

impl Subject {
    pub fn load(folder: &str, device: DeviceChoice) -> Self {
        let tokenizer = Tokenizer::from_file(in_repository(folder).join("tokenizer.json")).unwrap();
        let byte_token = |byte: u8| {
            let fallback = tokenizer.token_to_id(&format!("<0x{byte:02X}>"));
            fallback.or_else(|| tokenizer.token_to_id(&in_gpt2_alphabet(byte).to_string())).unwrap()
        };
        let stop = &read_json(&in_repository(folder).join("generation_config.json"))["eos_token_id"];
        let mut subject = Self {
            model: load(folder, device),
            stop_tokens: stop.as_u64().map_or_else(|| list(stop), |id| vec![id as u32]),
            prompt_token_ids: Vec::new(),
            byte_tokens: (0..=u8::MAX).map(byte_token).collect(),
            tokenizer,
            last_options: RefCell::new(Context(String::new())),
        };
        subject.prompt_token_ids = list(&json!(subject.run(&json!({"max_new_tokens": 1})).answer.prompt_token_ids));
        subject
    }

    /// A byte-level tokenizer, and one like SentencePiece that falls back to bytes.
    pub fn both(device: DeviceChoice) -> impl Iterator<Item = Self> {
        [TINY_LLAMA, TINY_LLAMA_F16].into_iter().map(move |folder| Self::load(folder, device))
    }

    pub fn request(&self, json: &Value) -> Request {
        self.last_options.borrow_mut().0 = format!("{:?} and the options {:.3000}", self.model, json.to_string());
        let mut request = Request::new([Message::user().text(PROMPT)]);
        request.options = options(json);
        request
    }

    pub fn run(&self, options: &Value) -> Run {
        stream(&self.model, self.request(options), |_| false)
    }

    pub fn vocabulary(&self) -> std::ops::Range<u32> {
        0..self.tokenizer.get_vocab_size(true) as u32
    }

    pub fn encode(&self, text: &str) -> Vec<u32> {
        self.tokenizer.encode(text, false).unwrap().get_ids().to_vec()
    }

    pub fn decode(&self, ids: &[u32]) -> String {
        self.tokenizer.decode(ids, true).unwrap()
    }

    /// A token for each byte.
    pub fn spell(&self, bytes: impl AsRef<[u8]>) -> Vec<u32> {
        bytes.as_ref().iter().map(|&byte| self.byte_tokens[usize::from(byte)]).collect()
    }

    /// Options that make the answer exactly these tokens. Each bias is tied to the prompt's end, so it applies once.
    pub fn script(&self, ids: &[u32]) -> Value {
        let start = self.prompt_token_ids.last_chunk::<4>().unwrap();
        let biases: Vec<Value> =
            (1..=ids.len()).map(|count| json!(([start, &ids[..count]].concat(), 1000.0))).collect();
        json!({"sequence_bias": biases, "max_new_tokens": ids.len()})
    }

    /// Options for one sequence of arbitrary tokens: noise over the whole vocabulary, or a script from a few fragments,
    /// which repeats itself and has whole and broken characters of every length.
    pub fn arbitrary_answer(&self, rng: &mut Rng) -> Value {
        const FRAGMENTS: [&str; 11] = ["a", "a", "b", "ab", " ", "\n", " the", " café", " Привет", "世", "🐈"];
        let length = rng.usize(1..40);
        if rng.bool() {
            return json!({"max_new_tokens": length, "temperature": 50.0, "top_k": 0, "seed": rng.u64(..)});
        }
        let mut ids = Vec::new();
        while ids.len() < length {
            let fragment = rng.choice(FRAGMENTS).unwrap();
            ids.extend(match rng.u8(..20) {
                0 => self.spell([rng.u8(0x80..)]),
                // A control token that does not end the answer.
                1 => vec![1],
                2..10 => self.encode(fragment),
                _ => self.spell(fragment),
            });
        }
        self.script(&ids[..length])
    }
}

/// A printable byte is its own character, and the others follow in order from U+0100.
fn in_gpt2_alphabet(byte: u8) -> char {
    let shift = match byte {
        0..=0x20 => 0x100,
        0x7f..=0xa0 => 0x121 - 0x7f,
        0xad => 0x143 - 0xad,
        _ => 0,
    };
    char::from_u32(u32::from(byte) + shift).unwrap()
}

/// Checks a property for both tokenizers, with so many seeds on each device.
pub fn for_seeds(on_cpu: u64, on_gpu: u64, mut check: impl FnMut(&Subject, &mut Rng)) {
    for (device, seeds) in DEVICES.into_iter().zip([0..on_cpu, on_cpu..on_cpu + on_gpu]) {
        for subject in Subject::both(device) {
            for seed in seeds.clone() {
                let _context = Context(format!("the test seed {seed}"));
                check(&subject, &mut Rng::with_seed(seed));
            }
        }
    }
}

/// Options for several sequences at once: beams, sampled beams or samples.
pub fn several_sequences(rng: &mut Rng) -> Value {
    let count = rng.usize(2..5);
    let beams = json!({
        "num_beams": count,
        "num_return_sequences": rng.usize(1..=count),
        "length_penalty": rng.choice([0.0, 1.0, 2.0]),
        "early_stopping": rng.choice([json!(true), json!(false), json!("never")]),
    });
    match rng.u8(..3) {
        0 => beams,
        1 => merged(&beams, sampling(rng)),
        _ => merged(&sampling(rng), json!({"num_return_sequences": count})),
    }
}

pub fn sampling(rng: &mut Rng) -> Value {
    json!({"temperature": rng.choice([0.3, 1.0, 5.0]), "top_k": rng.choice([0, 0, 20]), "seed": rng.u64(..)})
}

pub fn lookup(rng: &mut Rng) -> Value {
    json!({"prompt_lookup_num_tokens": rng.usize(1..12), "max_matching_ngram_size": rng.usize(1..4)})
}

/// Options for any of the ways to choose tokens.
pub fn any_search(rng: &mut Rng) -> Value {
    match rng.u8(..7) {
        0 => json!({}),
        1 | 2 => sampling(rng),
        3 => lookup(rng),
        4 => merged(&sampling(rng), lookup(rng)),
        _ => several_sequences(rng),
    }
}

/// A few characters of `text` with no replacement character among them, if it has any.
pub fn substring(rng: &mut Rng, text: &str) -> Option<String> {
    let characters: Vec<char> = text.chars().collect();
    let is_whole = |c: &&char| **c != char::REPLACEMENT_CHARACTER;
    let starts: Vec<usize> = (0..characters.len()).filter(|&start| is_whole(&&characters[start])).collect();
    Some(characters[rng.choice(starts)?..].iter().take(rng.usize(1..7)).take_while(is_whole).collect())
}
