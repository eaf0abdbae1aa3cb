//! `ocellus chat`, with its lines from a pipe.

use std::process::Command;

use crate::cases::Case;
use crate::command::{CAT, CPU, Expect, TINY_FLORENCE2, TINY_LLAMA, TINY_SMOLVLM, input, ocellus};
use crate::dialogue::Dialogue;

pub const STORY: &str = "Tell me a story about the sea.";

fn chat(model: &str, lines: &[&str]) -> Command {
    let mut command = ocellus("chat", model, CPU);
    command.args(["--max-new-tokens", "12"]).stdin(input(lines.join("\n")));
    command
}

/// The answers of recorded conversations, as they are printed.
fn answers(names: &[&str]) -> String {
    names.iter().map(|name| Dialogue::named("conversations", name).text().to_owned() + "\n").collect()
}

#[test]
fn turns_follow_one_another_and_can_be_taken_back() {
    let ships = "Who counted the ships?";
    let lines = [
        "/system Answer in one sentence.",
        "",
        STORY,
        ships,
        "/retry",
        "/undo",
        ships,
        "/clear",
        STORY,
        "/exit",
        STORY,
    ];
    let expected = answers(&["text-first", "text-follow-up", "text-follow-up", "text-follow-up", "text-first"]);
    assert_eq!(chat(TINY_LLAMA, &lines).stdout_text(), expected);
}

#[test]
fn a_file_goes_with_the_next_message() {
    let questions = ["What is in this picture?", "Name three colours in it."];
    let expected = answers(&["first", "follow-up"]);
    assert_eq!(chat(TINY_SMOLVLM, &questions).args(["--image", CAT, "--no-image-splitting"]).stdout_text(), expected);
    let attaching =
        ["/set image-splitting false", "/image tests/fixtures/images/noise.png", "/undo", "/attach 'examples/cat.png'"];
    assert_eq!(chat(TINY_SMOLVLM, &[&attaching[..], &questions[..]].concat()).stdout_text(), expected);
}

#[test]
fn a_backslash_joins_lines_and_a_second_slash_makes_a_command_text() {
    let case = Dialogue::named("tiny", "llama-digits");
    assert_eq!(
        chat(TINY_LLAMA, &["Count:  1, then\\", "\\", "23 and    456."]).stdout_text(),
        format!("{}\n", case.text())
    );
    let said = ocellus("run", TINY_LLAMA, CPU).args(["/exit", "--max-new-tokens", "12"]).stdout_text();
    assert_eq!(chat(TINY_LLAMA, &["//exit"]).stdout_text(), said);
}

#[test]
fn a_model_that_holds_no_conversation_keeps_the_picture() {
    let case = Case::named("florence2", "florence2-od");
    let once = case.command(CPU).stdout_text();
    let lines = ["/set max_tokens 20", "<OD>", "<OD>"];
    assert_eq!(chat(TINY_FLORENCE2, &lines).args(["--image", CAT]).stdout_text(), once.repeat(2));
}

#[test]
fn stop_words_are_set_as_they_were_typed() {
    let output = chat(TINY_LLAMA, &[r"/set stop ### \n 'a b'"]).output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(log.contains(r####"Set stop_words to ["###","\n","a b"]"####), "{log}");
}

#[test]
fn a_script_ends_at_its_first_bad_line() {
    let cases = [
        ("/attach examples/cat.png", "takes no image"),
        ("/attach README.md", "/image"),
        ("/set top_p 2", "top_p"),
        ("/set topp 1", "topp"),
        ("/retry", "nothing to retry"),
        ("/quite", "/help"),
    ];
    for (line, culprit) in cases {
        chat(TINY_LLAMA, &[line, STORY]).assert_refused(culprit);
    }
}
