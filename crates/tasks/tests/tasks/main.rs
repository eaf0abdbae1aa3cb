//! Tests of the public API. `tests/reference/florence_tasks.py` recorded the expected values from transformers.

mod drawing;
mod generated;
mod listing;
mod questions;
mod qwen;
mod recorded;
mod settings;

use ocellus_media::Image;
use ocellus_tasks::{Mark, Shape, TaskError};

const GREY: [u8; 3] = [128; 3];

/// Location tokens in a row.
fn at(bins: &[u32]) -> String {
    bins.iter().map(|bin| format!("<loc_{bin}>")).collect()
}

fn mark(label: &str, shape: Shape) -> Mark {
    Mark { label: label.into(), shape }
}

fn grey(width: usize, height: usize) -> Image {
    Image::from_rgb(width, height, GREY.repeat(width * height)).unwrap()
}

fn message(error: &TaskError) -> String {
    let message = error.to_string();
    assert!(message.contains("; ") && !message.contains('\n'), "not one line with a remedy: {message}");
    message
}
