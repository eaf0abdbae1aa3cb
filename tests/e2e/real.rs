//! Published checkpoints against the reference. Add `--nocapture` to see how close they come.

use std::sync::{Mutex, PoisonError};

use crate::cases::Case;
use crate::command::{CPU, GPU};
use crate::comparison::assert_agrees;

/// Each run fills every core and holds a whole model, so they take turns.
static TURN: Mutex<()> = Mutex::new(());

fn check(set: &str, name: &str, device: &str, flags: &[&str]) {
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let case = Case::named(set, name);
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
    ($set:literal; $($(#[$attribute:meta])? $module:ident: $name:literal,)*) => {$(
        mod $module {
            #[test]
            $(#[$attribute])?
            fn cpu() {
                super::check($set, $name, super::CPU, &[]);
            }

            #[test]
            $(#[$attribute])?
            fn gpu() {
                super::check($set, $name, super::GPU, &[]);
            }
        }
    )*};
}

on_both_devices! {
    "real";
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

on_both_devices! {
    "controls-real";
    smollm2_beams: "smollm2-beams",
    smollm2_beams_eos: "smollm2-beams-eos",
    smollm2_beams_penalties: "smollm2-beams-penalties",
    smollm2_beams_choices: "smollm2-beams-choices",
    smollm2_repetition: "smollm2-repetition",
    smollm2_ngrams: "smollm2-ngrams",
    smollm2_bad_words: "smollm2-bad-words",
    smollm2_lookup: "smollm2-lookup",
    #[ignore = "slow without a GPU"]
    smolvlm_beams: "smolvlm-beams",
}

on_both_devices! {
    "bart-real";
    #[ignore = "downloads 1.6 GB, and is slow without a GPU"]
    bart_large_cnn: "bart-large-cnn",
}

/// A software adapter would not choose these kernels, and they are the ones that users' GPUs run.
mod hardware_kernels {
    const FLAGS: &[&str] = &["--kernels", "subgroups"];

    #[test]
    fn smollm2_short() {
        super::check("real", "smollm2-short", super::GPU, FLAGS);
    }

    #[test]
    #[ignore = "slow without a GPU"]
    fn smolvlm_tile_short() {
        super::check("real", "smolvlm-tile-short", super::GPU, FLAGS);
    }
}
