//! Stop words, against an oracle that decodes every prefix of an answer anew.

use std::cmp::Reverse;

use fastrand::Rng;
use ocellus::{DeviceChoice, FinishReason};
use serde_json::json;

use crate::harness::{Outcome, Subject, for_seeds, lookup, merged, several_sequences, substring};

/// How these tokens end at a stop word, if they reach one.
fn stopped(subject: &Subject, ids: &[u32], words: &[String], drop: bool) -> Option<Outcome> {
    (1..=ids.len()).find_map(|count| {
        let text = subject.decode(&ids[..count]);
        let found = words.iter().filter_map(|word| Some((text.find(word)? + word.len(), Reverse(word.len()))));
        let (end, Reverse(length)) = found.min()?;
        let text = text[..if drop { end - length } else { end }].to_owned();
        Some(Outcome { text, token_ids: ids[..count].to_vec(), finish_reason: FinishReason::Stop })
    })
}

/// Words from `text`, words within those, and words that only begin in it.
fn words_from(rng: &mut Rng, text: &str) -> Vec<String> {
    let mut words = vec!["never there".to_owned()];
    for _ in 0..rng.usize(1..3) {
        let Some(word) = substring(rng, text) else { break };
        if rng.u8(..3) == 0 {
            words.extend(substring(rng, &word));
        }
        words.push(if rng.u8(..4) == 0 { word + "界" } else { word });
    }
    rng.shuffle(&mut words);
    words
}

#[test]
fn an_answer_ends_at_its_first_stop_word() {
    let (mut stops, mut stops_inside_a_token) = (0, 0);
    for_seeds(250, 6, |subject, rng| {
        let options = subject.arbitrary_answer(rng);
        let free = subject.run(&options).best();
        let (words, drop) = (words_from(rng, &free.text), rng.bool());
        let options = merged(&options, if rng.u8(..4) == 0 { lookup(rng) } else { json!({}) });
        let actual = subject.run(&merged(&options, json!({"stop_words": words, "drop_stop_word": drop}))).best();

        let expected = stopped(subject, &free.token_ids, &words, drop);
        stops += usize::from(expected.is_some());
        stops_inside_a_token += usize::from(!drop && actual.text != subject.decode(&actual.token_ids));
        assert_eq!(actual, expected.unwrap_or(free), "with {words:?}");
    });
    assert!(stops > 250 && stops_inside_a_token > 20, "{stops} stops, {stops_inside_a_token} inside a token");
}

#[test]
fn each_of_several_sequences_ends_at_its_first_stop_word() {
    let mut stops = 0;
    for_seeds(60, 3, |subject, rng| {
        let options = merged(&several_sequences(rng), json!({"max_new_tokens": 16}));
        let (words, drop) = (words_from(rng, &subject.run(&options).answer.text), rng.bool());
        for actual in subject.run(&merged(&options, json!({"stop_words": words, "drop_stop_word": drop}))).outcomes() {
            if let Some(expected) = stopped(subject, &actual.token_ids, &words, drop) {
                assert_eq!(actual, expected);
                stops += 1;
            } else {
                assert_eq!(actual.text, subject.decode(&actual.token_ids));
                let has_stop_token = subject.stop_tokens.contains(actual.token_ids.last().unwrap());
                assert_eq!(
                    actual.finish_reason,
                    if has_stop_token { FinishReason::Stop } else { FinishReason::Length }
                );
            }
        }
    });
    assert!(stops > 50, "only {stops} sequences met a stop word");
}

#[test]
fn the_word_that_ends_first_wins_and_then_the_longest() {
    let cases = [
        (["green picture", "pic"], "The green pic", "The green "),
        (["n", "green"], "The green", "The "),
        (["een p", "e g"], "The g", "Th"),
        (["The", "café"], "The", ""),
    ];
    for subject in Subject::both(DeviceChoice::Cpu) {
        let script = subject.script(&subject.encode("The green picture and the café"));
        for (words, kept, dropped) in cases {
            for (drop, text) in [(false, kept), (true, dropped)] {
                let answer = subject.run(&merged(&script, json!({"stop_words": words, "drop_stop_word": drop}))).answer;
                assert_eq!((answer.text.as_str(), answer.finish_reason), (text, FinishReason::Stop));
            }
        }
    }
}

#[test]
fn the_start_of_a_stop_word_is_given_out_when_the_answer_ends_on_it() {
    for subject in Subject::both(DeviceChoice::Cpu) {
        let start = subject.encode("The green café");
        let ends = [
            (vec![], FinishReason::Length),
            (vec![subject.stop_tokens[0]], FinishReason::Stop),
            (subject.spell(&"世".as_bytes()[..2]), FinishReason::Length),
        ];
        for (end, finish_reason) in ends {
            let token_ids = [start.clone(), end].concat();
            let words = json!({"stop_words": ["green café世"], "drop_stop_word": true});
            let run = subject.run(&merged(&subject.script(&token_ids), words));
            assert_eq!(run.best(), Outcome { text: subject.decode(&token_ids), token_ids, finish_reason });
        }
    }
}

#[test]
fn a_stop_word_that_spells_a_control_token_stops_at_that_token() {
    for subject in Subject::both(DeviceChoice::Cpu) {
        let token_ids = [subject.encode("The"), vec![1]].concat();
        let script = subject.script(&[token_ids.clone(), subject.encode(" café")].concat());
        assert_eq!(subject.run(&script).answer.text, "The café");
        let run = subject.run(&merged(&script, json!({"stop_words": [subject.tokenizer.id_to_token(1)]})));
        assert_eq!(run.best(), Outcome { text: "The".into(), token_ids, finish_reason: FinishReason::Stop });
    }
}
