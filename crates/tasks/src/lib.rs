//! Florence-2's tasks, and the boxes and masks in answers, as data and as pictures.
//!
//! This crate knows no model, no tokenizer and no file. A [`Question`] turns a prompt into the text that the encoder
//! reads, and the decoded answer into what transformers' `post_process_generation` gives. [`annotate`] draws it.
//!
//! ```
//! use ocellus_tasks::{ParseSettings, Question};
//!
//! let question = Question::read("<OD>", None, (640, 480))?;
//! assert_eq!(question.text, "Locate the objects with category name in the image.");
//! let parsed = question.parse("cat<loc_0><loc_250><loc_500><loc_999>", &ParseSettings::default()).unwrap();
//! assert_eq!(parsed.to_string(), "cat: box 0,120,320,479");
//! # Ok::<(), ocellus_tasks::TaskError>(())
//! ```

mod bins;
mod draw;
mod error;
mod findings;
mod listing;
mod mark;
mod parse;
mod question;
mod qwen;
mod region;
mod scan;
mod settings;
mod task;
mod vocabulary;

pub use draw::annotate;
pub use error::TaskError;
pub use findings::{Findings, Labelled, Parsed, Polygons};
pub use mark::{Mark, Shape};
pub use question::Question;
pub use qwen::qwen_marks;
pub use settings::ParseSettings;
pub use task::Task;
pub use vocabulary::{added_tokens, is_location};
