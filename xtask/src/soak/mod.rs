//! Many requests and many loads of a tiny checkpoint, with every answer checked and the memory watched.

mod browser;
mod driver;
mod memory;
mod native;
mod requests;
mod server;
mod verdict;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use fastrand::Rng;

use self::browser::Browser;
use self::memory::{Log, Readings};
use self::native::Loads;
use self::requests::{Ask, Requests, Round};
use self::server::Served;
use self::verdict::{Outcome, Tally};
use crate::paths::Paths;

/// How many requests are open at once.
const CLIENTS: usize = 8;

/// For one request or one round. The first ones wait for each other's shaders to compile.
const DEADLINE: Duration = Duration::from_secs(180);

/// Memory is read after the warm-up, and after each of so many equal parts of the work.
const STRETCHES: u32 = 10;

#[derive(Args)]
pub struct Arguments {
    /// Run only these parts
    parts: Vec<Part>,
    /// How many requests go to the server, and how many to Chromium
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(i64::from(STRETCHES)..))]
    requests: u32,
    /// How many times to load and dispose of the model
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u32).range(i64::from(STRETCHES)..))]
    rounds: u32,
    /// The same seed gives the same requests and cancels
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Requests to `ocellus serve`, on Vulkan
    Server,
    /// Requests to the npm package, in Chromium
    Browser,
    /// Rounds of load and drop through the Rust API, on Vulkan
    Loads,
    /// Rounds of load and dispose in Chromium
    BrowserLoads,
}

/// Something that has the model loaded.
trait Answers {
    /// Makes the requests, [`CLIENTS`] at a time. The outcomes are in their order.
    fn ask(&mut self, requests: &Requests, asks: &[Ask]) -> Result<Vec<Outcome>>;

    fn measure(&mut self) -> Result<Readings>;
}

/// Something that loads the model again and again.
trait Reloads {
    /// Fails if the round has a wrong answer.
    fn play(&mut self, requests: &Requests, round: Round) -> Result<()>;

    fn measure(&mut self) -> Result<Readings>;
}

/// Runs the chosen parts, or all if there are none. One that fails does not hide the next.
pub fn run(paths: &Paths, arguments: &Arguments) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the soak reads memory from /proc, so it runs only on Linux");
    let Arguments { parts, requests: count, rounds, seed } = arguments;
    let parts = if parts.is_empty() { Part::value_variants() } else { parts.as_slice() };
    let (requests, mut failed) = (Requests::read()?, Vec::new());
    for part in parts {
        let name = part.to_possible_value().context("a part has no name")?.get_name().to_owned();
        let soak = Soak { name: &name, requests: &requests, rng: Rng::with_seed(*seed) };
        let outcome = match part {
            Part::Server => Served::start(paths).and_then(|server| soak.ask(server, *count)),
            Part::Browser => Browser::start(paths, &requests).and_then(|browser| soak.ask(browser, *count)),
            Part::Loads => Loads::start(paths).and_then(|loads| soak.reload(loads, *rounds)),
            Part::BrowserLoads => Browser::start(paths, &requests).and_then(|browser| soak.reload(browser, *rounds)),
        };
        if let Err(error) = outcome {
            eprintln!("{name}: FAILED: {error:#}");
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "with the seed {seed}, some parts failed: {}", failed.join(", "));
    Ok(())
}

struct Soak<'a> {
    name: &'a str,
    requests: &'a Requests,
    rng: Rng,
}

impl Soak<'_> {
    fn ask(self, mut subject: impl Answers, total: u32) -> Result<()> {
        let Self { name, requests, mut rng } = self;
        let (started, mut log, mut tally) = (Instant::now(), Log::default(), Tally::default());
        for (done, count) in stretches(total) {
            let asks =
                if done == 0 { requests.warm_up() } else { (0..count).map(|_| requests.any(&mut rng)).collect() };
            let mut check = |asks: &[Ask]| -> Result<Vec<Outcome>> {
                let outcomes = subject.ask(requests, asks)?;
                ensure!(outcomes.len() == asks.len(), "{} requests had {} outcomes", asks.len(), outcomes.len());
                asks.iter().zip(&outcomes).try_for_each(|(ask, outcome)| verdict::check(requests, ask, outcome))?;
                Ok(outcomes)
            };
            let outcomes = check(&asks).with_context(|| format!("before {done} requests were done"))?;
            // A model keeps its last conversation, so every reading comes after the same one.
            check(&[Ask::plain(0)])?;
            if done > 0 {
                tally.add(&outcomes);
            }
            log.add(done, subject.measure()?);
            eprintln!("{name}: {done} of {total} requests");
        }
        log.conclude(&format!("{name}: {tally}, in {} s", started.elapsed().as_secs()), "Requests")
    }

    fn reload(self, mut subject: impl Reloads, total: u32) -> Result<()> {
        let Self { name, requests, mut rng } = self;
        let (started, mut log) = (Instant::now(), Log::default());
        for (done, count) in stretches(total) {
            let rounds = if done == 0 { Round::warm_up() } else { (0..count).map(|_| Round::any(&mut rng)).collect() };
            for round in rounds {
                subject.play(requests, round).with_context(|| format!("in {round:?}, before {done} were done"))?;
            }
            log.add(done, subject.measure()?);
            eprintln!("{name}: {done} of {total} rounds");
        }
        log.conclude(&format!("{name}: {total} rounds, in {} s", started.elapsed().as_secs()), "Rounds")
    }
}

/// How much is done at the end of each stretch, and how much of that is its own. The first, of nothing, is the warm-up.
fn stretches(total: u32) -> impl Iterator<Item = (u64, u64)> {
    let end = move |stretch: u32| u64::from(total) * u64::from(stretch) / u64::from(STRETCHES);
    (0..=STRETCHES).map(move |stretch| (end(stretch), end(stretch) - end(stretch.saturating_sub(1))))
}
