//! From the fields of a chat completion request to the library's options.

use ocellus::{Error, Options, nearest};
use serde_json::{Map, Value, json};

use crate::problem::Problem;

/// OpenAI's fields that change no answer, or that the server reads itself.
const INERT: &str = "model stream stream_options user metadata store service_tier safety_identifier prediction \
    prompt_cache_key prompt_cache_retention parallel_tool_calls";

/// Those that [`translate`] turns into another setting, or refuses.
const TRANSLATED: &str = "max_completion_tokens response_format logit_bias reasoning_effort chat_template_kwargs \
    tools functions tool_choice function_call modalities verbosity web_search_options";

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|each| each == name)
}

/// Whether a field is about how to answer.
pub fn is_setting(name: &str) -> bool {
    let is_option = || !matches!(Options::default().set(name, &json!(0)), Err(Error::UnknownOption(_)));
    is_among(TRANSLATED, name) || is_option()
}

/// The end of a message about an unknown field: the setting, or the one of `others`, that it may stand for.
pub fn suggestion(name: &str, others: &[&'static str]) -> Option<String> {
    let known = others.iter().copied().chain(Options::names()).chain(TRANSLATED.split(' ')).chain(INERT.split(' '));
    nearest(name, known).filter(|right| *right != name).map(|right| format!("; did you mean {right}?"))
}

/// Reads OpenAI's fields, and any option of the library by its own name.
pub fn read_settings(fields: &Map<String, Value>) -> Result<Options, Problem> {
    let mut settings = Map::new();
    for (name, value) in fields.iter().filter(|(name, value)| !value.is_null() && !is_among(INERT, name)) {
        settings.extend(translate(name, value, fields)?.map(|(name, value)| (name.to_owned(), value)));
    }
    if settings.contains_key("stop") {
        settings.entry("drop_stop_word").or_insert(true.into());
    }
    Options::from_json(&settings).map_err(|error| {
        if let Error::UnknownOption(name) = &error
            && let Some(hint) = suggestion(name, &["messages"])
        {
            return Problem::new(error.code(), format!("{name:?} is not a field of a request{hint}")).at(name);
        }
        error.into()
    })
}

/// The library's setting for a field, or none if the field asks for nothing.
fn translate<'a>(
    name: &'a str,
    value: &Value,
    fields: &Map<String, Value>,
) -> Result<Option<(&'a str, Value)>, Problem> {
    let is_empty = *value == "" || *value == json!([]) || *value == json!({});
    let has = |name: &str| fields.get(name).is_some_and(|value| !value.is_null());
    let lacking = |feature: &str| {
        let message = format!("{name} asks for {feature}, which Ocellus lacks; leave it out");
        Err(Problem::new("unsupported_option", message).at(name))
    };
    Ok(Some(match name {
        "max_tokens" if has("max_completion_tokens") => return Ok(None),
        "max_completion_tokens" => ("max_tokens", value.clone()),
        "stop" | "logit_bias" | "tools" | "functions" | "chat_template_kwargs" if is_empty => return Ok(None),
        "top_logprobs" if *value == 0 && fields.get("logprobs") != Some(&Value::Bool(true)) => return Ok(None),
        "seed" => (name, value.as_i64().map_or_else(|| value.clone(), |seed| seed.cast_unsigned().into())),
        "logit_bias" => ("sequence_bias", biases(value)?),
        "response_format" => return Ok(schema(value)?.map(|schema| ("json_schema", schema))),
        "reasoning_effort" => ("enable_thinking", (*value != "none").into()),
        "chat_template_kwargs" => {
            match value.as_object().filter(|it| it.len() == 1).and(value.get("enable_thinking")) {
                Some(thinks) => ("enable_thinking", thinks.clone()),
                None => {
                    let misspelt = Problem::misspelt(value, name, "enable_thinking");
                    return Err(misspelt.unwrap_or_else(|| Problem::in_field(name, "may hold only enable_thinking")));
                }
            }
        }
        "tools" if fields.get("tool_choice").is_some_and(|choice| *choice == "none") => return Ok(None),
        "tool_choice" | "function_call" if *value == "none" || *value == "auto" => return Ok(None),
        "tools" | "functions" | "tool_choice" | "function_call" | "web_search_options" => return lacking("tool calls"),
        "modalities" if *value == json!(["text"]) => return Ok(None),
        "modalities" | "audio" => return lacking("a spoken answer"),
        "verbosity" if *value == "medium" => return Ok(None),
        "verbosity" => return lacking("a level of detail"),
        _ => (name, value.clone()),
    }))
}

fn biases(value: &Value) -> Result<Value, Problem> {
    let pair = |(id, bias): (&String, &Value)| Some(json!([[id.parse::<u32>().ok()?], bias.as_f64()?]));
    let pairs = value.as_object().and_then(|biases| biases.iter().map(pair).collect::<Option<Value>>());
    pairs.ok_or_else(|| Problem::in_field("logit_bias", r#"must map token ids to numbers, such as {"42": -100}"#))
}

fn schema(format: &Value) -> Result<Option<Value>, Problem> {
    let any_object = json!({"type": "object"});
    match (format["type"].as_str(), &format["json_schema"]) {
        (Some("text"), _) => Ok(None),
        (Some("json_object"), _) => Ok(Some(any_object)),
        (Some("json_schema"), wrapper) if wrapper["schema"].is_object() => Ok(Some(wrapper["schema"].clone())),
        (Some("json_schema"), wrapper) => Err(Problem::misspelt(format, "response_format", "json_schema")
            .or_else(|| Problem::misspelt(wrapper, "response_format.json_schema", "schema"))
            .unwrap_or_else(|| Problem::in_field("response_format.json_schema.schema", "must be an object"))),
        _ => Err(Problem::misspelt(format, "response_format", "type")
            .unwrap_or_else(|| Problem::in_field("response_format.type", "must be text, json_object or json_schema"))),
    }
}
