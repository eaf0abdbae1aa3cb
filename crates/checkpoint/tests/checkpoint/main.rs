//! The crate through its public interface, on temporary folders and a mock hub.

#![cfg(not(target_family = "wasm"))]

mod downloads;
mod fetching;
mod folders;
mod hub_cache;
mod impostors;
mod mock;
mod processes;
mod pulls;
mod redirects;
mod removal;
mod tensors;

use std::fmt::Debug;

use ocellus_checkpoint::CheckpointError;

/// A safetensors file with the given header and data.
fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

/// Asserts that `result` failed with `code`, in one line that has all of `words`.
#[track_caller]
fn assert_fails<T: Debug>(result: Result<T, CheckpointError>, code: &str, words: &[&str]) {
    let error = result.unwrap_err();
    let message = error.to_string();
    assert_eq!(error.code(), code, "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "expected {words:?} in: {message}");
    assert!(!message.contains(char::is_control), "{message:?}");
    assert!(!format!("{message} {error:?}").contains(mock::TOKEN), "{message}");
}
