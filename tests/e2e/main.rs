//! End-to-end tests: they run the `ocellus` binary as a user does.
//!
//! The expected answers are those of transformers, recorded by `tests/reference`. The tests of real checkpoints
//! download them on first use, and the long ones run only with `--ignored`.

mod bad_input;
mod bench;
mod cases;
mod checkpoint_copy;
mod command;
mod comparison;
mod control_tokens;
mod hub;
mod mock_hub;
mod output;
mod real;
mod sampling;
mod tiny;
