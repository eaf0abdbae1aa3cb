//! `ocellus chat` on a terminal: keys, history, Ctrl-C, and what a model may show.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::chat::STORY;
use crate::command::{CAT, CPU, Expect, TINY_LLAMA, TINY_SMOLVLM, ask, ocellus, root};
use crate::dialogue::{Dialogue, roomy_llama};
use crate::file_server::{FileServer, direct};
use crate::log::eventually;
use crate::pty::Terminal;

const CTRL_A: &str = "\x01";
const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const UP: &str = "\x1b[A";

fn open(model: &str, state: &Path, flags: &[&str]) -> Terminal {
    let mut command = ocellus("chat", model, CPU);
    direct(&mut command).args(["--max-new-tokens", "12"]).args(flags).env("XDG_STATE_HOME", state);
    let mut terminal = Terminal::start(&mut command);
    terminal.prompt();
    terminal
}

#[track_caller]
fn assert_shows(screen: &str, name: &str) {
    let text = Dialogue::named("conversations", name).text().replace(char::is_control, "\u{fffd}");
    // A progress bar may have been drawn between the pieces.
    let mut rest = screen.chars();
    assert!(text.chars().all(|wanted| rest.any(|shown| shown == wanted)), "{screen:?} lacks {text:?}");
}

#[test]
fn lines_are_edited_and_a_later_chat_remembers_them() {
    let (state, system) = (tempfile::tempdir().unwrap(), ["--system", "Answer in one sentence."]);
    let mut first = open(TINY_LLAMA, state.path(), &system);
    assert_shows(&first.exchange(&format!("a story about the seq\x7fa.{CTRL_A}Tell me \r")), "text-first");
    first.exchange(" a line with a space before it\r");
    first.press(CTRL_D);
    assert_eq!(first.program.exit_code(), Some(0));

    let history = state.path().join("ocellus/history");
    let kept = fs::read_to_string(&history).unwrap();
    assert!(kept.ends_with(&format!("\n{STORY}\n")), "{kept}");
    assert_eq!(fs::metadata(&history).unwrap().permissions().mode() & 0o077, 0);
    open(TINY_LLAMA, state.path(), &["--no-history"]).exchange("/info\r");
    assert_eq!(fs::read_to_string(&history).unwrap(), kept);
    assert_shows(&open(TINY_LLAMA, state.path(), &system).exchange(&format!("{UP}\r")), "text-first");
}

#[test]
fn ctrl_c_stops_the_answer_and_not_the_program() {
    let (model, state) = (roomy_llama(), tempfile::tempdir().unwrap());
    let mut chat = open(model.path(), state.path(), &["--system", "Answer in one sentence."]);
    for setting in ["/set max_new_tokens\r", "/set suppress_tokens 2\r", "/set regex Z+\r"] {
        chat.exchange(setting);
    }
    for _ in 0..2 {
        chat.send("Go on.\r");
        chat.screen.until("ZZZ");
        chat.press(CTRL_C);
        let screen = chat.prompt();
        assert!(screen.contains("Stopped. The answer stays") && !screen.contains("^C"), "{screen:?}");
    }
    assert!(chat.exchange(&format!("half a line{CTRL_C}")).contains("Ctrl-D"));
    assert!(chat.exchange("/info\r").contains("Messages     4"));

    for line in ["/clear\r", "/set regex\r", "/set suppress_tokens\r", "/set max_new_tokens 12\r"] {
        chat.exchange(line);
    }
    assert_shows(&chat.exchange(&format!("{STORY}\r")), "text-first");
    chat.press("/exit\r");
    assert_eq!(chat.program.exit_code(), Some(0));
}

#[test]
fn files_are_completed_or_dropped_and_a_bad_one_loses_nothing() {
    let (state, files) = (tempfile::tempdir().unwrap(), FileServer::start());
    let mut chat = open(TINY_SMOLVLM, state.path(), &["--no-image-splitting"]);
    assert!(chat.exchange("/att\texamples/ca\t\r").contains("Attached the image examples/cat.png"));
    assert!(chat.exchange("/attach tests/fixtures/images/noise.png absent.png\r").contains("error: cannot read"));
    chat.send(&format!("/image {}\r", files.url("stall")));
    eventually(|| files.requests().pop(), || "the request".into());
    chat.press(CTRL_C);
    assert!(chat.prompt().contains("nothing attached"));
    assert_shows(&chat.exchange("What is in this picture?\r"), "first");
    assert_shows(&chat.exchange("Name three colours in it.\r"), "follow-up");

    chat.exchange("/clear\r");
    let dropped = state.path().join("a cat.png");
    fs::copy(root().join(CAT), &dropped).unwrap();
    assert!(chat.exchange(&format!("'{}' \r", dropped.display())).contains("Attached the image"));
    assert_shows(&chat.exchange("What is in this picture?\r"), "first");
}

#[test]
fn a_message_that_does_not_fit_leaves_the_conversation_as_it_was() {
    let state = tempfile::tempdir().unwrap();
    let mut chat = open(TINY_LLAMA, state.path(), &["--system", "Answer in one sentence."]);
    chat.exchange(&format!("{STORY}\r"));
    let screen = chat.exchange(&format!("\x1b[200~{}\x1b[201~\r", "7777777\r".repeat(200)));
    assert!(screen.contains("no room") && screen.contains("/undo"), "{screen:?}");
    assert_shows(&chat.exchange("Who counted the ships?\r"), "text-follow-up");
}

#[test]
fn an_answer_cannot_drive_the_terminal() {
    let state = tempfile::tempdir().unwrap();
    let mut chat = open(TINY_LLAMA, state.path(), &["--choices", "a\x1b]0;b\x07\u{9b}"]);
    let screen = chat.exchange("Hello\r");
    assert!(screen.contains("a\u{fffd}]0;b\u{fffd}\u{fffd}"), "{screen:?}");
}

#[test]
fn json_is_escaped_for_a_terminal_and_a_pipe_gets_the_text_exactly() {
    let text = "a\x1b[2J\u{9b}\x7f";
    let mut terminal = Terminal::start(ask(TINY_LLAMA).args(["--choices", text, "--json"]));
    terminal.screen.until(r#""text":"a\u001b[2J\u009b\u007f""#);
    assert_eq!(ask(TINY_LLAMA).args(["--choices", text]).stdout_text(), format!("{text}\n"));
}
