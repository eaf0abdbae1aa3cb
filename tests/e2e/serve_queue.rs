//! Several clients of `ocellus serve` at once: together, in the queue, turned away, and leaving.

use std::thread;

use serde_json::json;

use crate::dialogue::{Dialogue, endless, greeting, roomy_llama, with};
use crate::server::Server;

#[test]
fn requests_beside_one_that_never_ends_get_the_answers_that_they_get_alone() {
    let model = roomy_llama();
    let server = Server::start(model.path(), &["--parallel", "5"]);
    let _held = server.send(&endless());
    server.await_load(1, 0);
    thread::scope(|scope| {
        for case in Dialogue::of_llama() {
            let server = &server;
            scope.spawn(move || assert_eq!(server.post(&case.request()).text(), case.text()));
        }
    });
    server.await_load(1, 0);
}

#[test]
fn a_client_that_leaves_is_cancelled_streamed_or_not() {
    let model = roomy_llama();
    let mut server = Server::start(model.path(), &[]);
    for stream in [true, false] {
        let connection = server.send(&with(endless(), json!({"stream": stream})));
        server.await_load(1, 0);
        drop(connection);
        server.log.until(": cancelled, ");
        server.await_load(0, 0);
    }
}

#[test]
fn the_queue_is_bounded_and_moves_on() {
    let (model, case) = (roomy_llama(), Dialogue::named("tiny", "llama-plain"));
    let server = Server::start(model.path(), &["--parallel", "1", "--queue", "1"]);
    let running = server.send(&endless());
    server.await_load(1, 0);
    let waiting = server.send(&endless());
    server.await_load(1, 1);

    let turned_away = server.post(&with(greeting(), json!({"user": "a".repeat(8 << 20)})));
    assert_eq!(turned_away.assert_refused(429, "queue_full")["type"], "rate_limit_error");
    assert_eq!(turned_away.header("retry-after"), Some("1"));

    drop(waiting);
    server.await_load(1, 0);
    thread::scope(|scope| {
        let patient = scope.spawn(|| server.post(&case.request()).text());
        server.await_load(1, 1);
        drop(running);
        assert_eq!(patient.join().unwrap(), case.text());
    });
}

#[cfg(unix)]
#[test]
fn a_request_to_stop_lets_the_open_requests_be_answered() {
    let model = roomy_llama();
    let mut server = Server::start(model.path(), &["--parallel", "1"]);
    let running = server.send(&endless());
    server.await_load(1, 0);
    let mut reply = crate::log::Log::follow(server.send(&greeting()));
    server.await_load(1, 1);

    server.program.signal(libc::SIGTERM);
    server.log.until("Stopping");
    drop(running);
    assert_eq!(reply.until("\r\n"), "HTTP/1.1 200 OK");
    assert_eq!(server.program.exit_code(), Some(0));
}
