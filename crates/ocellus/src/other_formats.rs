//! Telling an adapter, or an ONNX or GGUF export, from a checkpoint, and naming the release that it was made from.

use ocellus_checkpoint::{Checkpoint, CheckpointError, is_hub_id};
use serde_json::Value;

use crate::Error;
use crate::config::bare_type;

/// A bare model type, the decoder's width, and the release.
const RELEASES: [(&str, u64, &str); 13] = [
    ("gemma4", 1536, "google/gemma-4-E2B-it"),
    ("gemma4", 2560, "google/gemma-4-E4B-it"),
    ("qwen2vl", 1536, "Qwen/Qwen2-VL-2B-Instruct"),
    ("qwen2vl", 3584, "Qwen/Qwen2-VL-7B-Instruct"),
    ("phi3v", 3072, "microsoft/Phi-3.5-vision-instruct"),
    ("phi4mm", 3072, "microsoft/Phi-4-multimodal-instruct"),
    ("florence2", 768, "florence-community/Florence-2-base"),
    ("florence2", 1024, "florence-community/Florence-2-large"),
    ("idefics3", 576, "HuggingFaceTB/SmolVLM-256M-Instruct"),
    ("idefics3", 960, "HuggingFaceTB/SmolVLM-500M-Instruct"),
    ("idefics3", 2048, "HuggingFaceTB/SmolVLM-Instruct"),
    ("llama", 576, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    ("llama", 960, "HuggingFaceTB/SmolLM2-360M-Instruct"),
];

/// Looks up a `config.json` or a `genai_config.json`.
pub fn release_of(config: &Value) -> Option<String> {
    let named =
        config["_name_or_path"].as_str().filter(|name| is_hub_id(name) && !name.to_lowercase().contains("onnx"));
    let by_shape = || {
        let model_type = bare_type(config["model_type"].as_str().or(config["model"]["type"].as_str())?);
        let sections = [&config["text_config"], &config["model"]["decoder"], config];
        let width =
            sections.iter().find_map(|section| section["hidden_size"].as_u64().or(section["d_model"].as_u64()))?;
        RELEASES.iter().find(|release| (release.0, release.1) == (&model_type, width)).map(|release| release.2)
    };
    named.or_else(by_shape).map(Into::into)
}

/// Gives the better reason for a failed load, if the files are an export.
pub async fn explained<T>(checkpoint: &Checkpoint, outcome: Result<T, Error>) -> Result<T, Error> {
    match outcome {
        Err(error) => Err(explain(checkpoint, error).await),
        done => done,
    }
}

async fn explain(checkpoint: &Checkpoint, error: Error) -> Error {
    if !matches!(error.code(), "missing_file" | "unsupported_model") {
        return error;
    }
    if matches!(checkpoint.source().exists("adapter_config.json").await, Ok(true)) && checkpoint.lacks_weights().await {
        return Error::AdapterAsModel(checkpoint.name());
    }
    if checkpoint.is_gguf_export().await {
        return CheckpointError::Gguf { model: checkpoint.name() }.into();
    }
    if !checkpoint.is_onnx_export().await {
        return error;
    }
    let mut release = None;
    for file in ["config.json", "genai_config.json"] {
        let config = checkpoint.json(file).await.ok().flatten();
        release = release.or_else(|| release_of(&config?));
    }
    Error::OnnxExport { model: checkpoint.name(), release }
}
