//! `ocellus run` with its prompt or its media from elsewhere than the command line and the disk.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use crate::cases::Case;
use crate::command::{CAT, CPU, Expect, TINY_LLAMA, TINY_SMOLVLM, input, ocellus, root};
use crate::file_server::{FileServer, direct};
use crate::log::{Log, Running};

fn run(model: &str, arguments: &[&str], piped: impl AsRef<[u8]>) -> Command {
    let mut command = ocellus("run", model, CPU);
    direct(&mut command).args(arguments).args(["--max-new-tokens", "12", "--no-image-splitting"]).stdin(input(piped));
    command
}

#[test]
fn a_pipe_gives_the_prompt_or_the_rest_of_it() {
    let case = Case::named("tiny", "llama-digits");
    let (prompt, expected) = (&case.request.prompt, &case.expected.best.token_ids);
    let (start, rest) = prompt.split_once("\n\n").unwrap();
    assert_eq!(run(TINY_LLAMA, &[], format!("{prompt}\n")).token_ids(), *expected);
    assert_eq!(run(TINY_LLAMA, &["-"], format!("\u{feff}{prompt}\r\n")).token_ids(), *expected);
    assert_eq!(run(TINY_LLAMA, &[start, "-"], rest).token_ids(), *expected);

    let case = Case::named("tiny", "vlm-tile");
    let (prompt, expected) = (&case.request.prompt, &case.expected.best.token_ids);
    assert_eq!(run(TINY_SMOLVLM, &["--image", CAT], prompt).token_ids(), *expected);
    assert_eq!(
        run(TINY_SMOLVLM, &[prompt, "--image", "-"], fs::read(root().join(CAT)).unwrap()).token_ids(),
        *expected
    );
}

#[test]
fn beside_a_prompt_a_pipe_that_stays_open_is_not_waited_for() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"more").unwrap();
    let mut command = run(TINY_LLAMA, &["Hello"], "");
    let mut running = Running::start(command.stdin(reader).stdout(Stdio::null()).stderr(Stdio::piped()));
    let mut log = Log::follow(running.0.stderr.take().unwrap());
    assert_eq!(running.exit_code(), Some(0));
    if cfg!(unix) {
        log.until("standard input was not read");
    }
}

#[test]
fn a_pipe_without_a_prompt_in_it_is_refused() {
    run("no-such-model", &[], "\n").assert_refused("no prompt");
    run("no-such-model", &["Hello", "-"], "").assert_refused("empty");
    run("no-such-model", &["Hello", "there"], "").assert_refused("quotes");
    let cat = fs::read(root().join(CAT)).unwrap();
    run("no-such-model", &[], &cat).assert_refused("--image -");
    run("no-such-model", &["-", "--image", "-"], &cat).assert_refused("both");
}

#[test]
fn media_come_from_urls_with_no_token_sent_and_no_file_left() {
    let (mut case, files) = (Case::named("gemma4", "gemma4-mixed"), FileServer::start());
    case.request.media.iter_mut().for_each(|medium| medium.path = files.url(&medium.path));
    let temporary = tempfile::tempdir().unwrap();
    let mut command = case.command(CPU);
    direct(&mut command).env("HF_TOKEN", "hf_secret").env("TMPDIR", temporary.path());
    assert_eq!(command.token_ids(), case.expected.best.token_ids);
    let requests = files.requests();
    assert!(requests.len() == 4 && !requests.concat().contains("hf_secret"), "{requests:?}");
    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
}

#[test]
fn a_url_that_gives_no_picture_is_named_without_its_query() {
    let files = FileServer::start();
    for (path, culprit) in [("absent.png", "absent.png: the server answered 404"), ("Cargo.toml", "Cargo.toml: ")] {
        let url = files.url(&format!("{path}?signature=secret"));
        run("no-such-model", &["Hello", "--image", &url], "").assert_refused(culprit);
    }
}
