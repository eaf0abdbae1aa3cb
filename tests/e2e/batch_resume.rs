//! `ocellus batch` with an output that an earlier run has written to.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::batch::{column, jsonl, partly_failing, records};
use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CPU, Expect, ocellus};
use crate::dialogue::{Dialogue, endless, greeting, roomy_llama, with};
use crate::log::{Running, eventually};

struct Job {
    model: CheckpointCopy,
    folder: TempDir,
}

impl Job {
    fn new(rows: &[Value]) -> Self {
        let job = Self { model: roomy_llama(), folder: tempfile::tempdir().unwrap() };
        job.set_rows(rows);
        job
    }

    fn input(&self) -> PathBuf {
        self.folder.path().join("in.jsonl")
    }

    fn output(&self) -> PathBuf {
        self.folder.path().join("out.jsonl")
    }

    fn set_rows(&self, rows: &[Value]) {
        fs::write(self.input(), jsonl(rows)).unwrap();
    }

    fn command(&self) -> Command {
        let mut command = ocellus("batch", self.model.path(), CPU);
        command.arg(self.input()).arg("--output").arg(self.output());
        command
    }

    fn written(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output()).unwrap_or_default()).into_owned()
    }

    /// Starts a run that cannot end, and waits until the output has so many lines.
    fn run_up_to(&self, parallel: &str, lines: usize) -> Running {
        let running = Running::start(self.command().args(["--parallel", parallel]).stderr(Stdio::null()));
        eventually(|| (self.written().matches('\n').count() >= lines).then_some(()), || self.written());
        running
    }

    /// Marks the records that are there, so that one which is written again can be told.
    fn mark(&self) {
        fs::write(self.output(), self.written().replace(",\"key\":", ",\"old\":true,\"key\":")).unwrap();
    }
}

/// Rows with the reference's texts. The second and third are the same.
fn rows() -> (Vec<Value>, Vec<String>) {
    let names = ["llama-plain", "llama-digits", "llama-digits", "llama-stop", "llama-one-token"];
    names.map(|name| Dialogue::named("tiny", name)).iter().map(|case| (case.row(), case.text().to_owned())).unzip()
}

#[test]
fn after_a_kill_no_row_is_lost_or_doubled() {
    let (mut rows, texts) = rows();
    let third = std::mem::replace(&mut rows[2], endless());
    let job = Job::new(&rows);
    let running = job.run_up_to("1", 2);
    job.command().assert_refused("another batch");
    drop(running);
    job.mark();

    rows[2] = third;
    job.set_rows(&rows);
    job.command().stdout_text();
    let answers = records(&job.written());
    assert_eq!((column(&answers, "text"), column(&answers, "line")), (json!(texts), json!([1, 2, 3, 4, 5])));
    assert_eq!(column(&answers, "old"), json!([true, true, null, null, null]));

    // With nothing left to do, it needs no model.
    let whole = job.written();
    job.model.remove("config.json");
    job.command().stdout_text();
    assert_eq!(job.written(), whole);
    assert_eq!(fs::read_dir(job.folder.path()).unwrap().count(), 2);
}

#[cfg(unix)]
#[test]
fn rows_pass_one_that_never_ends_and_ctrl_c_leaves_them_in_order() {
    let (rows, texts) = rows();
    let job = Job::new(&[vec![endless()], rows.clone()].concat());
    let mut running = job.run_up_to("8", rows.len());
    running.signal(libc::SIGINT);
    assert_eq!(running.exit_code(), Some(130));
    let answers = records(&job.written());
    assert_eq!((column(&answers, "text"), column(&answers, "line")), (json!(texts), json!([2, 3, 4, 5, 6])));

    job.set_rows(&rows);
    job.command().stdout_text();
    assert_eq!(column(&records(&job.written()), "line"), json!([1, 2, 3, 4, 5]));
}

#[test]
fn a_last_line_that_is_torn_anywhere_is_answered_again() {
    let job = Job::new(&rows().0[..2]);
    job.command().stdout_text();
    let whole = job.written();
    let second = whole.find('\n').unwrap() + 1;
    let inside_a_character = second + whole[second..].find(|c: char| !c.is_ascii()).unwrap() + 1;
    for (length, tail) in
        [(3, ""), (second + 1, ""), (inside_a_character, "\0\0"), (whole.len() - 2, ""), (whole.len() - 1, "")]
    {
        fs::write(job.output(), [&whole.as_bytes()[..length], tail.as_bytes()].concat()).unwrap();
        job.command().stdout_text();
        assert_eq!(job.written(), whole, "cut after {length} bytes");
    }
}

#[test]
fn only_the_rows_that_failed_or_are_new_are_answered() {
    let (rows, texts) = rows();
    let job = Job::new(&[with(greeting(), json!({"top_p": 2})), rows[1].clone()]);
    for _ in 0..2 {
        partly_failing(&mut job.command());
        assert_eq!(column(&records(&job.written()), "text"), json!([null, texts[1]]));
    }
    job.mark();
    job.set_rows(&rows);
    job.command().stdout_text();
    let answers = records(&job.written());
    assert_eq!(
        (column(&answers, "text"), column(&answers, "old")),
        (json!(texts), json!([null, true, null, null, null]))
    );
}

#[test]
fn the_same_rows_in_another_folder_are_other_work() {
    let rows = &rows().0[..1];
    let (job, other) = (Job::new(rows), Job::new(rows));
    job.command().stdout_text();
    ocellus("batch", job.model.path(), CPU)
        .arg(other.input())
        .arg("-o")
        .arg(job.output())
        .assert_refused("--overwrite");
}

#[test]
fn an_output_of_other_work_is_left_alone_unless_it_is_to_be_overwritten() {
    let (rows, texts) = rows();
    let job = Job::new(&rows[..1]);
    job.command().stdout_text();
    let first = job.written();
    job.command().args(["--repetition-penalty", "1.5"]).assert_refused("--overwrite");
    job.set_rows(&rows[1..2]);
    for content in [first.as_str(), "my notes", "{\"line\":1}", &jsonl(&rows)] {
        fs::write(job.output(), content).unwrap();
        job.command().assert_refused("--overwrite");
        job.command().args(["--overwrite", "--adapter", "./absent"]).assert_refused("absent");
        assert_eq!(job.written(), content);
    }
    job.command().arg("--overwrite").stdout_text();
    assert_eq!(column(&records(&job.written()), "text"), json!([texts[1]]));

    let mut onto_itself = ocellus("batch", job.model.path(), CPU);
    onto_itself.arg(job.input()).arg("--overwrite").arg("-o").arg(job.input()).assert_refused("is the input");
}
