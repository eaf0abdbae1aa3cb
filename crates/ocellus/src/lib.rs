//! Ocellus runs published vision and audio language models, unconverted, on any GPU or on the CPU.
//!
//! ```no_run
//! use ocellus::{Image, Message, Model, Request};
//!
//! # async fn ask() -> Result<(), Box<dyn std::error::Error>> {
//! let model = Model::load("HuggingFaceTB/SmolVLM-256M-Instruct").await?;
//! let image = Image::decode(&std::fs::read("cat.png")?)?;
//! let request = Request::new([Message::user().image(image).text("What is in this picture?")]);
//! println!("{}", model.generate(request).answer().await?.text);
//! # Ok(())
//! # }
//! ```
//!
//! The futures need no particular runtime; [`block_on`] drives one in a plain program. They compute on the thread that
//! polls them, so a server should give them threads of their own.

mod advice;
mod answer;
mod bench;
mod config;
mod constraint;
mod error;
#[cfg(not(target_family = "wasm"))]
mod export;
mod findings;
mod generate;
mod inspect;
mod limits;
mod load;
mod model;
mod options;
mod other_formats;
mod plan;
mod prompt;
#[cfg(not(target_family = "wasm"))]
mod pull;
mod request;
mod rules;
mod self_test;
mod spelling;
mod survey;
mod text;
#[cfg(test)]
mod typescript;

pub use answer::{Alternative, Answer, FinishReason, Sequence, Timings, TokenLogprob, Window};
pub use bench::{
    ApiCalls, Benchmark, CallCounter, KernelProfile, Profile, StageProfile, Startup, StepCounts, Workload,
};
pub use config::Config;
pub use error::Error;
#[cfg(not(target_family = "wasm"))]
pub use futures_lite::future::block_on;
pub use generate::{Event, Generation, Scheduler, Stage, Ticket};
pub use inspect::{Footprint, Inspection};
pub use limits::{Limits, parse_json};
pub use load::{LoadProgress, Loader};
pub use model::Model;
pub use ocellus_checkpoint::{BoxFuture, CheckpointError, Source, View, is_hub_id, split_revision};
#[cfg(not(target_family = "wasm"))]
pub use ocellus_checkpoint::{
    CachedModel, CachedRevision, HubConfig, Pulled, Removed, cached_models, remove_cached, shown_url,
};
pub use ocellus_media::{Audio, Image, MediaError, MediaLimits, Video};
pub use ocellus_models::{Input, ModelError, Precision};
#[cfg(not(target_family = "wasm"))]
pub use ocellus_shaders::{Adapter, adapters};
pub use ocellus_shaders::{DeviceChoice, DeviceError, KernelClass};
pub use ocellus_tasks::{Findings, Labelled, Mark, Parsed, Polygons, Shape, Task, TaskError, annotate};
pub use options::{EarlyStopping, OptionField, OptionForm, Options};
pub use request::{Message, Part, Request, Role};
pub use self_test::{KernelCheck, SelfTest, Speed, self_test};
pub use spelling::nearest;

/// The model that the command and the page use when none is named.
pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolVLM-256M-Instruct";

/// The body at an http or https URL, if it has at most `max_bytes`. It blocks, and sends no token.
#[cfg(not(target_family = "wasm"))]
pub fn fetch(url: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
    Ok(ocellus_checkpoint::fetch(&HubConfig::from_env(), url, max_bytes)?)
}
