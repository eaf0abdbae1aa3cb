//! Phi-4-multimodal's adapters: swapped, missing and broken.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::cases::Case;
use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CPU, Expect, names};
use crate::comparison::{assert_agrees, assert_fault_is_caught};
use crate::hub::User;
use crate::mock_hub::MockHub;
use crate::phi_multimodal::{ANSWERS, swap_names};

const FOLDERS: [&str; 2] = ["vision-lora", "speech-lora"];
const CONFIG: &str = "vision-lora/adapter_config.json";
const WEIGHTS: &str = "vision-lora/adapter_model.safetensors";
const WITH_IMAGE: &str = "phi4-multimodal-portrait";
const WITH_SOUND: &str = "phi4-multimodal-short-audio";

fn remove_folder(copy: &CheckpointCopy, folder: &str) {
    fs::remove_dir_all(Path::new(copy.path()).join(folder)).unwrap();
}

#[track_caller]
fn assert_refused_after(name: &str, culprit: &str, damage: impl FnOnce(&CheckpointCopy)) {
    let mut case = Case::named(ANSWERS, name);
    let copy = case.move_to_copy();
    damage(&copy);
    case.command(CPU).assert_refused(culprit);
}

#[test]
fn swapped_adapters_in_the_shards_are_caught() {
    for name in ["phi4mm-portrait", "phi4mm-short-audio", "phi4mm-image-with-audio"] {
        assert_fault_is_caught(ANSWERS, name, |copy| {
            swap_names(copy, ["vision.weight", "speech.weight"]);
            swap_names(copy, ["vision_lora", "speech_lora"]);
        });
    }
}

#[test]
fn swapped_adapter_folders_are_caught() {
    for name in [WITH_IMAGE, WITH_SOUND] {
        assert_fault_is_caught(ANSWERS, name, |copy| {
            let [vision, speech, aside] = [FOLDERS[0], FOLDERS[1], "aside"].map(|f| Path::new(copy.path()).join(f));
            for (from, to) in [(&vision, &aside), (&speech, &vision), (&aside, &speech)] {
                fs::rename(from, to).unwrap();
            }
        });
    }
}

#[test]
fn without_the_folders_the_base_weights_answer_and_a_note_says_so() {
    for mut case in Case::all("phi-multimodal-base") {
        let copy = case.move_to_copy();
        FOLDERS.iter().for_each(|folder| remove_folder(&copy, folder));
        assert_agrees(&case, &mut case.command(CPU));
        let wanted = if case.name == WITH_SOUND { "speech-lora" } else { "vision-lora" };
        let notes = case.command(CPU).notes();
        assert!(names(&notes, wanted) && names(&notes, "base weights"), "{}: {notes}", case.name);
    }
}

#[test]
fn one_folder_serves_without_the_other() {
    for (name, absent) in [(WITH_IMAGE, "speech-lora"), (WITH_SOUND, "vision-lora")] {
        let mut case = Case::named(ANSWERS, name);
        let copy = case.move_to_copy();
        remove_folder(&copy, absent);
        assert_agrees(&case, &mut case.command(CPU));
    }
}

#[test]
fn with_both_folders_there_is_no_note() {
    let notes = Case::named(ANSWERS, WITH_IMAGE).command(CPU).notes();
    assert!(!names(&notes, "lora"), "{notes}");
}

#[test]
fn a_text_request_downloads_both_folders_for_use_offline() {
    let text = Case::named(ANSWERS, "phi4-multimodal-text");
    let hub = MockHub::serve(&text.model, "main");
    let mut user = User::of(&hub, text);
    assert_agrees(&user.case, &mut user.command());
    drop(hub);
    for name in [WITH_IMAGE, WITH_SOUND] {
        user.turn_to(Case::named(ANSWERS, name));
        assert_agrees(&user.case, &mut user.command());
    }
}

#[test]
fn a_folder_with_a_missing_or_damaged_file_is_refused() {
    assert_refused_after(WITH_IMAGE, "adapter_model.safetensors", |copy| copy.remove(WEIGHTS));
    assert_refused_after(WITH_IMAGE, "adapter_config.json", |copy| copy.write(CONFIG, "{\"r\": "));
    assert_refused_after(WITH_IMAGE, "adapter_model.safetensors", |copy| {
        copy.edit(WEIGHTS, |bytes| bytes.truncate(bytes.len() - 100));
    });
}

#[test]
fn a_rank_that_the_tensors_do_not_have_is_refused() {
    for (rank, culprit) in [(0, "r: 0"), (8, "lora")] {
        assert_refused_after(WITH_IMAGE, culprit, |copy| copy.edit_json(CONFIG, |config| config["r"] = rank.into()));
        assert_refused_after("phi4mm-portrait", culprit, |copy| {
            copy.edit_json("config.json", |config| config["vision_lora"]["r"] = rank.into());
        });
    }
}

#[test]
fn a_missing_factor_is_named() {
    let factor = "layers.1.mlp.down_proj.lora_B";
    assert_refused_after("phi4mm-portrait", "layers.1.mlp.down_proj.lora_", |copy| {
        swap_names(copy, [factor, &factor.replace("_B", "_C")]);
    });
}

/// Each changes the arithmetic, so ignoring it would give a wrong answer without a word.
#[test]
fn other_kinds_of_adapter_are_refused_by_name() {
    let settings: [(&str, Value); 3] =
        [("use_dora", true.into()), ("peft_type", "IA3".into()), ("alpha_pattern", json!({"o_proj": 32}))];
    for (key, value) in settings {
        assert_refused_after(WITH_IMAGE, key, |copy| copy.edit_json(CONFIG, |config| config[key] = value));
    }
}

/// It divides alpha by the root of the rank, which is 4 here.
#[test]
fn rank_stabilised_scaling() {
    let mut case = Case::named(ANSWERS, WITH_IMAGE);
    let copy = case.move_to_copy();
    copy.edit_json(CONFIG, |config| {
        config["use_rslora"] = true.into();
        config["lora_alpha"] = (config["lora_alpha"].as_f64().unwrap() / 2.0).into();
    });
    assert_agrees(&case, &mut case.command(CPU));
}
