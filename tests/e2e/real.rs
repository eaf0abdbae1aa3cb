//! Published checkpoints against the reference. Add `--nocapture` to see how close they come.

use std::sync::{Mutex, PoisonError};

use crate::cases::Case;
use crate::command::{CPU, GPU};
use crate::comparison::assert_agrees;

/// Each run fills every core and holds a whole model, so they take turns.
static TURN: Mutex<()> = Mutex::new(());

fn check(name: &str, device: &str, flags: &[&str]) {
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let case = Case::named("real", name);
    let mut command = case.command(device);
    command.args(flags);
    match std::env::var_os("HF_HUB_OFFLINE") {
        Some(setting) => command.env("HF_HUB_OFFLINE", setting),
        None => command.env_remove("HF_HUB_OFFLINE"),
    };
    let difference = assert_agrees(&case, &mut command);
    println!("{name} on {device} {flags:?}: the largest logprob difference is {difference:.5}");
}

/// A module for each case, with a test on each device.
macro_rules! on_both_devices {
    ($($(#[$attribute:meta])? $module:ident: $name:literal,)*) => {$(
        mod $module {
            #[test]
            $(#[$attribute])?
            fn cpu() {
                super::check($name, super::CPU, &[]);
            }

            #[test]
            $(#[$attribute])?
            fn gpu() {
                super::check($name, super::GPU, &[]);
            }
        }
    )*};
}

on_both_devices! {
    smollm2_short: "smollm2-short",
    smolvlm_tile_short: "smolvlm-tile-short",
    #[ignore = "slow without a GPU"]
    smollm2: "smollm2",
    #[ignore = "slow without a GPU"]
    smolvlm_tile: "smolvlm-tile",
    #[ignore = "slow without a GPU"]
    smolvlm_split: "smolvlm-split",
    #[ignore = "slow without a GPU"]
    smolvlm_two_images: "smolvlm-two-images",
}

/// A software adapter would not choose these kernels, and they are the ones that users' GPUs run.
mod hardware_kernels {
    const FLAGS: &[&str] = &["--kernels", "hardware"];

    #[test]
    fn smollm2_short() {
        super::check("smollm2-short", super::GPU, FLAGS);
    }

    #[test]
    #[ignore = "slow without a GPU"]
    fn smolvlm_tile_short() {
        super::check("smolvlm-tile-short", super::GPU, FLAGS);
    }
}
