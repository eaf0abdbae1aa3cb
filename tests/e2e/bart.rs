//! The tiny BART checkpoint against the reference, the other ways in which it is saved, and what it refuses.

use serde_json::Value;

use crate::cases::Case;
use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CAT, CPU, Expect, GPU, HARDWARE_KERNELS, SOFTWARE_KERNELS, SOUND, TINY_BART, ask};
use crate::comparison::{assert_agrees, assert_all_agree, assert_fault_is_caught};
use crate::families::SMALL_BUFFERS;

const ANSWERS: &str = "bart";
const EMBEDDING: &str = "model.decoder.embed_tokens.weight";
const POSITIONS: usize = 300;

fn case(name: &str) -> Case {
    Case::named(ANSWERS, &format!("bart-{name}"))
}

#[track_caller]
fn assert_agrees_after(mut case: Case, change: impl FnOnce(&CheckpointCopy)) {
    let copy = case.move_to_copy();
    change(&copy);
    assert_agrees(&case, &mut case.command(CPU));
}

#[test]
fn every_case_on_the_cpu() {
    assert_all_agree(&Case::all(ANSWERS), CPU, &[]);
}

#[test]
fn small_buffers_on_the_cpu() {
    assert_all_agree(&["defaults", "lookup"].map(case), CPU, &[SMALL_BUFFERS]);
}

#[test]
fn greedy_and_beams_on_the_gpu_with_software_kernels() {
    assert_all_agree(&["answer-at-limit", "source-at-limit"].map(case), GPU, &[SOFTWARE_KERNELS]);
}

#[test]
#[ignore = "takes over a minute on a software GPU"]
fn every_case_on_the_gpu_with_software_kernels() {
    assert_all_agree(&Case::all(ANSWERS), GPU, &[SOFTWARE_KERNELS]);
}

#[test]
#[ignore = "the hardware's kernels are slow on a software GPU"]
fn some_cases_on_the_gpu_with_hardware_kernels() {
    assert_all_agree(&["sequences", "lookup", "source-at-limit"].map(case), GPU, &[HARDWARE_KERNELS]);
}

#[test]
fn wrong_numbers_in_each_part_are_caught() {
    let faults = [
        ("model.encoder.layernorm_embedding.bias", 4),
        ("model.decoder.layers.1.encoder_attn.q_proj.bias", 20),
        ("final_logits_bias", 3),
    ];
    for (tensor, count) in faults {
        println!("{tensor}");
        assert_fault_is_caught(ANSWERS, "bart-greedy", |copy| copy.negate(tensor, count));
    }
}

#[test]
fn scaled_embeddings_another_activation_and_no_logit_bias() {
    assert_agrees_after(Case::named("bart-scaled", "bart-scaled"), |copy| {
        copy.configure("scale_embedding", true);
        copy.configure("activation_function", "gelu_new");
        copy.remove_tensor("final_logits_bias");
    });
}

#[test]
fn the_embedding_under_any_of_its_names_or_all() {
    let aliases = ["model.shared.weight", "model.encoder.embed_tokens.weight", "lm_head.weight"];
    for alias in aliases {
        assert_agrees_after(case("greedy"), |copy| copy.rename_tensor(EMBEDDING, alias));
    }
    assert_agrees_after(case("greedy"), |copy| aliases.iter().for_each(|it| copy.duplicate_tensor(EMBEDDING, it)));
}

#[test]
fn names_without_the_model_prefix() {
    assert_agrees_after(case("greedy"), |copy| copy.swap_prefixes(&[("model.", ""), ("final_", "final_")]));
}

#[test]
fn without_a_generation_config_the_defaults_come_from_the_config() {
    for name in ["defaults", "default-length-penalty", "default-min-length", "default-max-length"] {
        assert_agrees_after(case(name), |copy| copy.remove("generation_config.json"));
    }
}

#[test]
fn the_summary_is_printed_as_it_is() {
    for case in ["defaults", "greedy-stop"].map(case) {
        assert_eq!(case.command(CPU).stdout_text(), format!("{}\n", case.expected.best.text), "{}", case.name);
    }
}

#[test]
fn the_decoders_positions_end_an_answer_with_a_larger_limit() {
    for beams in ["1", "2"] {
        let flags = ["--max-new-tokens", "5000", "--sequence-bias", "[[[2], -100]]", "--num-beams", beams];
        let answer: Value = ask(TINY_BART).args(flags).json();
        let length = answer["token_ids"].as_array().unwrap().len();
        assert!((POSITIONS - 1..=POSITIONS).contains(&length), "{length} tokens with {beams} beams");
        assert_eq!(answer["finish_reason"], "length");
    }
}

#[test]
fn a_source_one_token_past_the_limit_is_refused() {
    let mut case = case("source-at-limit");
    assert_eq!(case.expected.prompt_token_ids.len(), POSITIONS);
    case.request.prompt.push('7');
    for number in [POSITIONS, POSITIONS + 1] {
        case.command(CPU).assert_refused(&number.to_string());
    }
}

#[test]
fn media_and_a_system_prompt_are_refused() {
    let inputs =
        [("image", CAT), ("audio", SOUND), ("video", "tests/fixtures/videos/pan.mp4"), ("system", "Be brief.")];
    for (kind, value) in inputs {
        ask(TINY_BART).args([&format!("--{kind}"), value]).assert_refused(kind);
    }
}

#[test]
fn a_classifier_is_refused() {
    let copy = CheckpointCopy::of(TINY_BART);
    copy.configure("architectures", ["BartForSequenceClassification"]);
    ask(copy.path()).assert_refused("BartForSequenceClassification");
}
