//! End-to-end tests: they run the `ocellus` binary as a user does.
//!
//! The expected answers are those of transformers, recorded by `tests/reference`. The tests of real checkpoints
//! download them on first use, and the long ones run only with `--ignored`.

mod adapters;
mod annotate;
mod audio;
mod audio_file;
mod audio_windows;
mod bad_input;
mod bad_options;
mod bart;
mod batch;
mod batch_resume;
mod bench;
mod cache_commands;
mod cases;
mod chat;
#[cfg(unix)]
mod chat_terminal;
mod checkpoint_copy;
mod command;
mod comparison;
mod control_tokens;
mod dialogue;
mod families;
mod family_input;
mod family_layouts;
mod file_server;
mod florence;
mod florence_input;
mod florence_layouts;
mod foreign_configs;
mod gemma;
mod gemma_genai;
mod gemma_hub;
mod gemma_input;
mod gemma_layouts;
mod help;
mod hub;
mod inspect;
mod json_file;
mod large_file;
mod log;
mod machine;
mod mlx;
mod mock_hub;
mod openai_client;
mod other_formats;
mod output;
mod phi_multimodal;
mod phi_multimodal_adapters;
mod phi_multimodal_layouts;
mod pipes_and_urls;
mod precedence;
#[cfg(unix)]
mod pty;
mod published;
mod quantize;
mod real;
mod sampling;
mod serve;
mod serve_access;
mod serve_queue;
mod server;
mod small_gpu;
mod stopping;
mod stored;
mod structured;
mod tiny;
