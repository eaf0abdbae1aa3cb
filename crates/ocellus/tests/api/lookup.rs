//! Prompt lookup changes how many steps an answer takes, and nothing else.

use ocellus::{DeviceChoice, FinishReason, Stage};
use serde_json::{Value, json};

use crate::DEVICES;
use crate::harness::{Subject, assert_same_logprobs, for_seeds, lookup, merged, sampling};

/// Checks that drafts leave the answer as it is. Returns the steps that they saved.
fn steps_saved(subject: &Subject, options: &Value, lookup: Value) -> usize {
    let (plain, drafted) = (subject.run(options), subject.run(&merged(options, lookup)));
    assert_eq!(drafted.best(), plain.best());
    if options["logprobs"] == true {
        assert_same_logprobs(&drafted.answer.logprobs, &plain.answer.logprobs);
    }
    assert_eq!(plain.steps(Stage::Decode), plain.answer.token_ids.len());
    plain.steps(Stage::Decode).checked_sub(drafted.steps(Stage::Decode)).unwrap()
}

#[test]
fn lookup_gives_the_plain_answer() {
    let mut saving = 0;
    for_seeds(70, 5, |subject, rng| {
        let rules = [
            json!({}),
            json!({"repetition_penalty": 0.6}),
            json!({"repetition_penalty": 1.1}),
            json!({"presence_penalty": -2.0, "frequency_penalty": 0.3}),
            json!({"encoder_repetition_penalty": 2.0, "no_repeat_ngram_size": 4}),
            json!({"min_new_tokens": 9, "exponential_decay_length_penalty": [12, 1.2]}),
            json!({"forced_eos_token_id": subject.stop_tokens[0]}),
            json!({"regex": "(the green picture |one thing ){2,9}"}),
        ];
        let mut options = merged(&json!({"max_new_tokens": rng.usize(1..50)}), rng.choice(rules).unwrap());
        for extra in [sampling(rng), json!({"logprobs": true, "top_logprobs": 3})] {
            if rng.bool() {
                options = merged(&options, extra);
            }
        }
        saving += usize::from(steps_saved(subject, &options, lookup(rng)) > 0);
    });
    assert!(saving > 25, "a draft was accepted in only {saving} answers");
}

/// The end of the user's turn, with the stop token that closes it.
fn copy_of_the_prompt(subject: &Subject) -> &[u32] {
    let prompt = &subject.prompt_token_ids;
    let end = prompt.iter().rposition(|id| subject.stop_tokens.contains(id)).unwrap();
    &prompt[end - 20..=end]
}

#[test]
fn a_copy_takes_few_steps_and_ends_inside_a_draft_where_it_should() {
    let drafts = || json!({"prompt_lookup_num_tokens": 8});
    for subject in DEVICES.into_iter().flat_map(Subject::both) {
        let copy = copy_of_the_prompt(&subject);
        let script = merged(&subject.script(copy), json!({"max_new_tokens": 40, "logprobs": true}));
        let answer = subject.run(&script).answer;
        assert_eq!((answer.token_ids.as_slice(), answer.finish_reason), (copy, FinishReason::Stop));
        assert!(steps_saved(&subject, &script, drafts()) > copy.len() / 2);

        let limits = (5..15).map(|limit| json!({"max_new_tokens": limit}));
        for end in limits.chain(["caf", "one th", "that"].map(|word| json!({"stop_words": [word]}))) {
            steps_saved(&subject, &merged(&script, end), drafts());
        }
    }
}

#[test]
fn drafts_stop_at_the_end_of_the_context() {
    for subject in Subject::both(DeviceChoice::Cpu) {
        let endless = json!({"sequence_bias": [[subject.spell("7"), 100.0]]});
        let run = subject.run(&merged(&endless, json!({"prompt_lookup_num_tokens": 10})));
        let length = subject.prompt_token_ids.len() + run.answer.token_ids.len();
        assert_eq!((length, run.answer.finish_reason), (1024, FinishReason::Length));
        assert!(run.steps(Stage::Decode) < run.answer.token_ids.len());
    }
}
