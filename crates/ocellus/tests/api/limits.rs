//! Limits, lowered and raised.

use std::thread;

use ocellus::{
    Audio, DeviceChoice, Error, Image, Limits, Loader, Message, Model, Request, Video, block_on, parse_json,
};
use serde_json::{Value, json};

use crate::harness::{load, options, refusal};
use crate::{TINY_LLAMA, TINY_SMOLVLM, in_repository};

const TINY_BART: &str = "tests/fixtures/tiny-bart";
const TINY_GEMMA4: &str = "tests/fixtures/tiny-gemma4";
const TINY_QWEN2_VL: &str = "tests/fixtures/tiny-qwen2-vl";

fn try_load(folder: &str, limits: Limits) -> Result<Model, Error> {
    block_on(Loader::new().device(DeviceChoice::Cpu).limits(limits).load(in_repository(folder).to_str().unwrap()))
}

fn limited(folder: &str, name: &str, value: usize) -> Model {
    try_load(folder, serde_json::from_value(json!({name: value})).unwrap()).unwrap()
}

fn asking(message: Message, settings: &Value) -> Request {
    let mut request = Request::new([message]);
    request.options = options(settings);
    request
}

fn grey(width: usize, height: usize) -> Image {
    Image::from_rgb(width, height, vec![128; 3 * width * height]).unwrap()
}

fn nested_arrays(levels: usize) -> Value {
    let wrap = |items, _| Value::from_iter([("type", json!("array")), ("items", items)]);
    (1..levels).fold(json!({}), wrap)
}

#[track_caller]
fn assert_over(model: &Model, request: Request, name: &str) {
    let error = refusal(model, request).unwrap_or_else(|| panic!("{name} let it through"));
    assert_eq!(error.code(), "limit_exceeded", "{error}");
    assert!(error.to_string().contains(&format!("--limit {name}=")), "{error}");
}

#[test]
fn a_request_passes_at_each_limit_and_not_one_below() {
    let (user, none) = (Message::user, json!({}));
    let sound = Audio::from_samples(&[0.1; 32_000], 16_000, 1).unwrap();
    let video = Video::from_frames(vec![grey(56, 56); 5], Some(2.0)).unwrap();
    let cases = [
        ("megapixels", 2, TINY_QWEN2_VL, user().image(grey(2000, 1000)), &none),
        ("decoded_megabytes", 6, TINY_QWEN2_VL, user().image(grey(1000, 1000)).image(grey(1000, 1000)), &none),
        ("audio_seconds", 2, TINY_GEMMA4, user().audio(sound), &none),
        ("video_seconds", 2, TINY_QWEN2_VL, user().video(video), &none),
        ("media_count", 2, TINY_QWEN2_VL, user().image(grey(56, 56)).image(grey(56, 56)), &none),
        ("beams", 100, TINY_LLAMA, user().text("Hello"), &json!({"num_beams": 100})),
        ("beams", 100, TINY_LLAMA, user().text("Hello"), &json!({"num_return_sequences": 100, "temperature": 1})),
        ("schema_depth", 500, TINY_LLAMA, user().text("Hello"), &json!({"json_schema": nested_arrays(500)})),
    ];
    for (name, needed, folder, message, settings) in cases {
        let mut request = asking(message, settings);
        (request.options.min_new_tokens, request.options.max_new_tokens) = (Some(2), Some(2));
        assert_over(&limited(folder, name, needed - 1), request.clone(), name);
        let answer = block_on(limited(folder, name, needed).generate(request).answer()).unwrap();
        assert_eq!(answer.token_ids.len(), 2, "{name}");
    }
}

#[test]
fn the_context_ends_an_answer_and_refuses_text_pictures_and_sources() {
    let endless = |message| asking(message, &json!({"suppress_tokens": [2]}));
    let model = limited(TINY_LLAMA, "context", 60);
    let answer = block_on(model.generate(endless(Message::user().text("Hello"))).answer()).unwrap();
    assert_eq!(answer.prompt_token_ids.len() + answer.token_ids.len(), 60);

    let digits = |count| Message::user().text("7".repeat(count));
    let cases = [
        (TINY_LLAMA, digits(60)),
        (TINY_LLAMA, digits(1 << 20)),
        (TINY_BART, digits(200)),
        (TINY_SMOLVLM, Message::user().image(grey(200, 200))),
        (TINY_QWEN2_VL, Message::user().video(Video::from_frames(vec![grey(112, 112); 20], Some(2.0)).unwrap())),
    ];
    for (folder, message) in cases {
        assert_over(&limited(folder, "context", 60), Request::new([message]), "context");
    }
}

#[test]
fn what_is_far_past_the_models_context_is_not_counted_to_its_end() {
    let album = (0..500).fold(Message::user(), |message, _| message.image(grey(200, 200)));
    for (folder, message) in [(TINY_LLAMA, Message::user().text("7".repeat(20 << 20))), (TINY_SMOLVLM, album)] {
        let error = refusal(&load(folder, DeviceChoice::Cpu), Request::new([message])).unwrap();
        assert!(matches!(error, Error::PromptFarTooLong { context: 1024 }), "{error}");
    }
}

#[test]
fn the_text_of_all_messages_counts_as_the_requests_size() {
    let request = || Request::new([Message::system(), Message::user()].map(|it| it.text("7".repeat(600_000))));
    assert_over(&limited(TINY_LLAMA, "request_megabytes", 1), request(), "request_megabytes");
    assert_eq!(refusal(&limited(TINY_LLAMA, "request_megabytes", 2), request()).unwrap().code(), "prompt_too_long");
}

#[test]
fn the_deepest_schema_and_a_wide_one_fit_a_stack_of_one_megabyte() {
    let model = limited(TINY_LLAMA, "schema_depth", 512);
    let wide = json!({"type": "object", "required": (0..3000).map(|at| format!("p{at}")).collect::<Vec<_>>()});
    for schema in [nested_arrays(512), wide] {
        let text = format!(r#"{{"max_new_tokens": 1, "json_schema": {schema}}}"#);
        let answer = || {
            let mut request = Request::new([Message::user().text("Hello")]);
            request.options = parse_json(text.as_bytes()).unwrap();
            assert_eq!(block_on(model.generate(request).answer()).unwrap().token_ids.len(), 1);
        };
        thread::scope(|scope| {
            thread::Builder::new().stack_size(1 << 20).spawn_scoped(scope, answer).unwrap();
        });
    }
}

#[test]
fn a_schema_of_too_many_names_is_refused_however_it_gathers_them() {
    let (model, names) = (load(TINY_LLAMA, DeviceChoice::Cpu), || (0..10_001).map(|at| format!("p{at}")));
    let keys: Value = names().map(|name| (name, true)).collect();
    let parts: Value = names().map(|name| json!({"required": [name]})).collect();
    let required: Value = names().collect();
    for schema in
        [json!({"properties": keys}), json!({"const": keys}), json!({"allOf": parts}), json!({"required": required})]
    {
        let error = refusal(&model, asking(Message::user().text("Hello"), &json!({"json_schema": schema}))).unwrap();
        assert!(error.to_string().contains("more than 10000 different keys"), "{error}");
    }
}

#[test]
fn limits_that_cannot_hold_are_refused() {
    let defaults = Limits::default();
    for limits in [Limits { context: 0, ..defaults }, Limits { schema_depth: 513, ..defaults }] {
        assert_eq!(try_load(TINY_LLAMA, limits).unwrap_err().code(), "invalid_option");
    }
    let misspelt = serde_json::from_value::<Limits>(json!({"megapixel": 1})).unwrap_err();
    assert!(misspelt.to_string().contains("did you mean megapixels?"), "{misspelt}");
}

#[test]
fn more_beams_than_the_gpus_buffers_hold_are_refused() {
    let loader = Loader::new().device(DeviceChoice::NATIVE_GPU).limits(Limits { beams: u64::MAX, ..Limits::default() });
    let model = block_on(loader.load(in_repository(TINY_LLAMA).to_str().unwrap())).unwrap();
    let error = refusal(&model, asking(Message::user().text("Hello"), &json!({"num_beams": 100_000_000}))).unwrap();
    assert_eq!((error.code(), error.option()), ("invalid_option", Some("num_beams")), "{error}");
}

#[test]
fn the_docs_give_every_default() {
    let page = crate::read(&in_repository("docs/limits.md")).replace(',', "");
    for (name, value) in Limits::default().entries() {
        assert!(page.contains(&format!("| `{name}` | {value} |")), "{name}");
    }
}
