//! `ocellus serve`: OpenAI's chat completions API. One thread speaks HTTP, and the main one runs the model.

mod body;
mod engine;
mod guard;
#[cfg(test)]
pub mod properties;
mod queue;
mod reach;
mod refusal;
mod reply;
mod routes;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::num::NonZeroU16;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{io, thread};

use axum::Router;
use axum::serve::ListenerExt;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use ocellus::{Input, Model, block_on};

use self::engine::Job;
use self::guard::Guard;
use self::queue::Queue;
use self::reach::Reach;
use self::routes::Server;
use crate::failure::Failure;
use crate::interrupt::Interrupt;
use crate::model::ModelArguments;
use crate::options::OptionArguments;
use crate::request::Defaults;
use crate::terminal;

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// The address to listen on; 0.0.0.0 lets other machines connect
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on; 0 takes any free one
    #[arg(long, value_name = "N", default_value_t = 8000)]
    port: u16,
    /// What requests call the model; repeat the flag for several [default: as --model]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    name: Vec<String>,
    /// A system prompt, for requests that have none
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// How many requests to decode together
    #[arg(long, value_name = "N", default_value = "8")]
    parallel: NonZeroU16,
    /// How many more may wait; any others get status 429
    #[arg(long, value_name = "N", default_value_t = 32)]
    queue: u16,
    #[command(flatten)]
    guard: Guard,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    model: ModelArguments,
    #[command(flatten)]
    options: OptionArguments,
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { host, port, name, system, parallel, queue, guard, reach, model, options } = arguments;
    let (defaults, reach) = (Defaults::new(system, &options)?.dropping_stop_words(), reach.checked()?);
    // Before the model loads, so that a port in use is reported at once.
    let unusable = |error: io::Error| {
        Failure::Other(format!("cannot listen on {host}, port {port}: {error}; choose another --port or --host"))
    };
    let listener = TcpListener::bind((host.trim_matches(['[', ']']), port)).map_err(unusable)?;
    let address = listener.local_addr().map_err(unusable)?;
    let loaded = block_on(model.load())?;
    model.announce(&loaded);
    if !address.ip().is_loopback() && !guard.has_key() {
        terminal::note("note: anyone who can reach this machine can use the model; --api-key asks them for a key");
    }

    let (jobs, received) = mpsc::channel();
    let queue = Arc::new(Queue::new(parallel.get().into(), queue.into()));
    let server = Server {
        names: if name.is_empty() { vec![model.name().into()] } else { name },
        inputs: Input::ALL.iter().copied().filter(|&kind| loaded.takes(kind)).collect(),
        limits: loaded.limits(),
        started: reply::now(),
        queue: queue.clone(),
        defaults,
        reach,
        jobs,
    };
    let (router, interrupt) = (routes::router(server, guard.with_host(&host)), Interrupt::watch_with_termination());
    terminal::note(&format!("Listening on http://{}/v1", reachable(address)));
    let has_no_model = Arc::new(AtomicBool::new(false));
    let watched = has_no_model.clone();
    let must_stop = move || interrupt.is_set() || watched.load(Ordering::Relaxed);
    let http = thread::spawn(move || listen(listener, router, must_stop));
    let served = answer(&model, loaded, &received, &queue).inspect_err(|_| {
        has_no_model.store(true, Ordering::Relaxed);
        engine::refuse(&received);
    });
    let outcome = http.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    served?;
    outcome.map_err(|error| Failure::Other(format!("the server failed: {error}")))
}

/// Runs the jobs, and loads the model again whenever its GPU has failed. Only such a load can fail.
fn answer(arguments: &ModelArguments, mut model: Model, jobs: &Receiver<Job>, queue: &Queue) -> Result<(), Failure> {
    loop {
        engine::run(&model, jobs, queue);
        if !queue.is_stuck() {
            return Ok(());
        }
        terminal::note("The GPU has failed; loading the model again");
        // Two might not fit.
        drop(model);
        model = block_on(arguments.load())?;
        arguments.announce(&model);
        queue.set_stuck(false);
    }
}

/// An address that a client on this machine can use.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}

/// Serves until it must stop, and then until the requests that it has taken are answered.
fn listen(listener: TcpListener, router: Router, must_stop: impl Fn() -> bool + Send + 'static) -> io::Result<()> {
    let interrupted = async move {
        while !must_stop() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        terminal::note("Stopping once the open requests are answered; another Ctrl-C stops at once");
    };
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        // Without this, each token would wait for the one before it to be acknowledged.
        let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| _ = stream.set_nodelay(true));
        axum::serve(listener, router).with_graceful_shutdown(interrupted).await
    })
}
