//! What `ocellus serve` answers, and what it refuses to.

use serde_json::{Value, json};

use crate::command::{CPU, Expect, TINY_GEMMA4, TINY_LLAMA, TINY_SMOLVLM, ocellus};
use crate::dialogue::{Dialogue, greeting, with};
use crate::server::{COMPLETIONS, Server};

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Answers a request whole, and checks that its stream adds up to the same.
#[track_caller]
fn both_ways(server: &Server, request: Value) -> Value {
    let whole = server.post(&request).ok();
    let streamed = with(request, json!({"stream": true, "stream_options": {"include_usage": true}}));
    let mut chunks = server.post(&streamed).chunks();
    assert!(chunks.iter().all(|chunk| chunk["object"] == "chat.completion.chunk" && chunk["id"] == chunks[0]["id"]));
    let last = chunks.pop().unwrap();
    assert_eq!((&last["choices"], &last["usage"]["total_tokens"]), (&json!([]), &whole["usage"]["total_tokens"]));
    for (index, choice) in list(&whole["choices"]).iter().enumerate() {
        let own: Vec<&Value> =
            chunks.iter().map(|chunk| &chunk["choices"][0]).filter(|it| it["index"] == index).collect();
        let (end, earlier) = own.split_last().unwrap();
        assert_eq!((&own[0]["delta"]["role"], &end["finish_reason"]), (&json!("assistant"), &choice["finish_reason"]));
        assert!(earlier.iter().all(|piece| piece["finish_reason"].is_null()));
        let text: String = own.iter().filter_map(|piece| piece["delta"]["content"].as_str()).collect();
        assert_eq!(choice["message"]["content"], text);
        let bytes =
            |choice: &Value| list(&choice["logprobs"]["content"]).iter().map(|it| it["bytes"].clone()).collect();
        let (streamed, expected): (Vec<Value>, Vec<Value>) =
            (own.iter().copied().flat_map(bytes).collect(), bytes(choice));
        assert_eq!(streamed, expected);
        assert_eq!(end["parsed"], choice["parsed"]);
    }
    whole
}

#[track_caller]
fn assert_answers(server: &Server, case: &Dialogue) -> Value {
    let whole = both_ways(server, case.request());
    let (choice, usage, [asked, answered]) = (&whole["choices"][0], &whole["usage"], case.counts());
    assert_eq!(choice["message"], json!({"role": "assistant", "content": case.text(), "refusal": null}));
    assert_eq!(choice["finish_reason"], case.expected()["finish_reason"]);
    let counts = ["prompt_tokens", "completion_tokens", "total_tokens"].map(|field| usage[field].clone());
    assert_eq!(counts, [asked, answered, asked + answered]);
    whole
}

#[test]
fn text_and_conversations_equal_the_reference() {
    let server = Server::start(TINY_LLAMA, &[]);
    for case in Dialogue::of_llama().into_iter().chain([Dialogue::named("conversations", "text-follow-up")]) {
        let whole = assert_answers(&server, &case);
        assert_eq!((&whole["object"], &whole["model"]), (&json!("chat.completion"), &json!(TINY_LLAMA)));
    }
    let request = with(Dialogue::named("tiny", "llama-plain").request(), json!({"stream": true}));
    let chunks = server.post(&request).chunks();
    assert!(chunks.len() > 10 && chunks.iter().all(|chunk| chunk.get("usage").is_none()), "{chunks:?}");
}

#[test]
fn images_audio_and_video_equal_the_reference() {
    let server = Server::start(TINY_GEMMA4, &[]);
    for name in ["gemma4-image-then-audio", "gemma4-mixed"] {
        assert_answers(&server, &Dialogue::named("gemma4", name));
    }
    assert_eq!(server.get("/v1/models").ok()["data"][0]["inputs"], json!(["text", "image", "video", "audio"]));
}

#[test]
fn a_task_of_florence_comes_parsed() {
    let case = Dialogue::named("florence2", "florence2-od");
    let whole = assert_answers(&Server::start(case.model(), &[]), &case);
    assert_eq!(whole["choices"][0]["parsed"], case.expected()["parsed"]);
}

#[test]
fn logprobs_equal_the_reference() {
    let (server, case) = (Server::start(TINY_LLAMA, &[]), Dialogue::named("tiny", "llama-stop"));
    let whole = both_ways(&server, with(case.request(), json!({"logprobs": true, "top_logprobs": 5})));
    let entries = list(&whole["choices"][0]["logprobs"]["content"]);
    assert_eq!(entries.len(), case.counts()[1]);
    for (entry, expected) in entries.iter().zip(list(&case.expected()["top"])) {
        let top = list(&entry["top_logprobs"]);
        assert_eq!((top.len(), &top[0]["token"], &top[0]["logprob"]), (5, &entry["token"], &entry["logprob"]));
        for (ours, theirs) in top.iter().zip(list(expected)) {
            assert!((ours["logprob"].as_f64().unwrap() - theirs[1].as_f64().unwrap()).abs() < 0.005, "{entry}");
        }
    }
}

#[test]
fn several_choices_are_beams_or_samples() {
    let (server, case) = (Server::start(TINY_SMOLVLM, &[]), Dialogue::named("controls", "beams-5-return-3"));
    let texts = |whole: &Value| list(&whole["choices"]).iter().map(|it| it["message"]["content"].clone()).collect();
    let beams =
        both_ways(&server, with(case.request(), json!({"num_return_sequences": null, "n": 3, "logprobs": true})));
    let sequences = list(&case.expected()["sequences"]);
    let (found, expected): (Vec<Value>, Vec<Value>) =
        (texts(&beams), sequences.iter().map(|sequence| sequence["text"].clone()).collect());
    assert_eq!(found, expected);
    let tokens: usize = sequences.iter().map(|sequence| list(&sequence["token_ids"]).len()).sum();
    assert_eq!(beams["usage"]["completion_tokens"], tokens);

    let samples = texts(&both_ways(&server, with(greeting(), json!({"n": 2, "seed": -1, "max_tokens": 12}))));
    assert!(samples.len() == 2 && samples[0] != samples[1], "{samples:?}");
}

#[test]
fn openais_fields_do_what_their_options_do() {
    let server = Server::start(TINY_SMOLVLM, &[]);
    let text = |request: Value| both_ways(&server, request)["choices"][0]["message"]["content"].take();
    let dropped = Dialogue::named("controls", "stop-word-dropped");
    let plain = with(dropped.request(), json!({"stop_words": null, "drop_stop_word": null}));
    for stop in [json!("ing Nat"), json!(["never", "ing Nat"])] {
        assert_eq!(text(with(plain.clone(), json!({"stop": stop}))), dropped.text());
    }
    let neutral = json!({
        "stop": [], "tools": [], "tool_choice": "auto", "user": "a", "n": 1, "temperature": 0, "top_p": 1, "store": false,
        "logprobs": false, "top_logprobs": 0, "logit_bias": {}, "response_format": {"type": "text"}, "model": "",
    });
    assert_eq!(text(with(plain.clone(), neutral)), text(plain.clone()));

    let short = server.post(&with(greeting(), json!({"max_completion_tokens": 5, "top_p": 0.5}))).ok();
    assert_eq!(short["usage"]["completion_tokens"], 5);
    assert!(short["notes"][0].as_str().unwrap().contains("top_p has no effect"), "{short}");
    let biased = text(with(plain.clone(), json!({"logit_bias": {"346": 100}})));
    assert_eq!(biased, text(with(plain.clone(), json!({"sequence_bias": [[[346], 100]]}))));
    assert_ne!(biased, text(plain));

    let properties = json!({"colour": {"enum": ["red", "green"]}});
    let schema =
        json!({"type": "object", "properties": properties, "required": ["colour"], "additionalProperties": false});
    let format = json!({"type": "json_schema", "json_schema": {"name": "colour", "strict": true, "schema": schema}});
    let answer = text(with(greeting(), json!({"response_format": format, "max_tokens": 200})));
    let answer: Value = serde_json::from_str(answer.as_str().unwrap()).unwrap();
    assert!([json!({"colour": "red"}), json!({"colour": "green"})].contains(&answer), "{answer}");
    let object = text(with(greeting(), json!({"response_format": {"type": "json_object"}})));
    assert!(object.as_str().unwrap().starts_with('{'), "{object}");
}

#[test]
fn flags_are_defaults_that_a_request_overrides() {
    let flags = ["--system", "Answer in one sentence.", "--max-new-tokens", "12", "--name", "a/b", "--name", "c"];
    let (server, case) = (Server::start(TINY_LLAMA, &flags), Dialogue::named("tiny", "llama-system"));
    let question = case.request()["messages"][1].clone();
    assert_eq!(server.post(&json!({"model": "c", "messages": [question]})).text(), case.text());
    let own = json!({"messages": [{"role": "developer", "content": "Answer in one sentence."}, question]});
    assert_eq!(server.post(&own).text(), case.text());
    assert_eq!(server.post(&greeting()).ok()["usage"]["completion_tokens"], 2);

    let models = server.get("/v1/models").ok();
    assert_eq!(list(&models["data"]).iter().map(|model| &model["id"]).collect::<Vec<_>>(), ["a/b", "c"]);
    for path in ["/v1/models/a/b", "/v1/models/a%2Fb"] {
        assert_eq!(server.get(path).ok(), models["data"][0]);
    }
}

#[test]
fn bad_requests_get_openais_error_bodies_and_the_server_goes_on() {
    let server = Server::start(TINY_LLAMA, &["--limit", "request_megabytes=1"]);
    let saying = |content: Value| json!({"messages": [{"role": "user", "content": content}]});
    let picture = |url: &str| saying(json!([{"type": "image_url", "image_url": {"url": url}}]));
    let bad_schema = json!({"type": "json_schema", "json_schema": {"schema": {"type": "colour"}}});
    let cases = [
        (json!({"messages": []}), "invalid_request", json!("messages")),
        (json!({"messages": [{"role": "cat", "content": "a"}]}), "invalid_request", json!("messages[0].role")),
        (json!({"messages": [{"role": "tool", "content": "a"}]}), "invalid_request", json!("messages[0]")),
        (
            json!({"messages": [{"role": "user", "content": "a", "images": ["a"]}]}),
            "invalid_request",
            json!("messages[0].images"),
        ),
        (json!({"n": 2, "audio_window": 10}), "invalid_request", json!("n")),
        (saying(json!(7)), "invalid_request", json!("messages[0].content")),
        (saying(json!([{"type": "file"}])), "invalid_request", json!("messages[0].content[0].type")),
        (saying(json!("7".repeat(2000))), "context_length_exceeded", Value::Null),
        (picture("data:image/png;base64,!"), "invalid_image", json!("messages")),
        (picture("data:image/png;base64,AAAA"), "invalid_image", json!("messages")),
        (Dialogue::named("conversations", "first").request(), "unsupported_input", Value::Null),
        (json!({"temperature": -1}), "invalid_option", json!("temperature")),
        (json!({"max_tokens": 0}), "invalid_option", json!("max_tokens")),
        (json!({"n": 2, "temperature": 0}), "invalid_option", json!("n")),
        (json!({"temprature": 1}), "invalid_option", json!("temprature")),
        (json!({"logit_bias": {"1000000": 1}}), "invalid_option", json!("logit_bias")),
        (json!({"response_format": bad_schema}), "invalid_option", json!("response_format")),
        (json!({"tools": [{"type": "function"}]}), "unsupported_option", json!("tools")),
    ];
    for (fields, code, param) in cases {
        for stream in [false, true] {
            let request = with(with(greeting(), json!({"max_tokens": null, "stream": stream})), fields.clone());
            let error = server.post(&request).assert_refused(400, code);
            assert_eq!((&error["param"], &error["type"]), (&param, &json!("invalid_request_error")));
        }
    }
    server.call("POST", COMPLETIONS, &[], "{").assert_refused(400, "invalid_json");
    server.post(&with(greeting(), json!({"model": "other"}))).assert_refused(404, "model_not_found");
    server.post(&saying(json!("a".repeat(3 << 20)))).assert_refused(413, "limit_exceeded");
    server.get(COMPLETIONS).assert_refused(405, "method_not_allowed");
    server.get("/v1/embeddings").assert_refused(404, "unknown_route");
    server.get("/v1/models/other").assert_refused(404, "model_not_found");

    assert_eq!(server.get("/health").ok(), json!({"status": "ok", "running": 0, "waiting": 0}));
    assert_answers(&server, &Dialogue::named("tiny", "llama-plain"));
}

#[test]
fn a_stop_word_from_a_flag_is_dropped_too() {
    let case = Dialogue::named("tiny", "llama-plain");
    let last = case.text().chars().rfind(char::is_ascii_alphabetic).unwrap().to_string();
    let server = Server::start(TINY_LLAMA, &["--stop-words", &last]);
    assert_eq!(server.post(&case.request()).text(), case.text().split_once(&last).unwrap().0);
}

#[test]
fn bad_flags_are_refused_before_the_model_loads() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let cases = [
        ["--port", port.as_str()],
        ["--parallel", "0"],
        ["--api-key", ""],
        ["--allow-origin", "localhost:5173"],
        ["--allow-host", "http://box"],
        ["--allow-files", "no-such-folder"],
        ["--top-p", "2"],
    ];
    for flags in cases {
        ocellus("serve", "no-such-model", CPU).args(flags).assert_refused(flags[0]);
    }
}
