//! What a decode step asks of the host and of the graphics API. These counts are the same on any GPU.

use ocellus_shaders::{Cursor, Meter};
use serde::{Deserialize, Serialize};

use super::watch::watch;
use super::{Workload, median};
use crate::generate::Trial;
use crate::model::Loaded;
use crate::{Error, Options};

const PROMPT_TOKENS: usize = 8;
/// The steps that record and fill the pools, those that are counted, and the most that are timed.
const EARLY: usize = 3;
const COUNTED: usize = 4;
const TIMED: usize = 16;
/// Prompts on both sides of the sizes at which kernels change.
const NEW_LENGTHS: [usize; 4] = [1, 3, 5, 21];

/// The context that counting takes.
pub const CONTEXT: usize = PROMPT_TOKENS + EARLY + COUNTED + TIMED + 2;

/// Calls into the graphics API.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[allow(missing_docs, reason = "the last three count creations")]
pub struct ApiCalls {
    pub dispatches: u64,
    pub submits: u64,
    pub buffers: u64,
    pub bind_groups: u64,
    pub shaders: u64,
}

/// Watches the graphics API.
pub trait CallCounter {
    /// Begins at zero.
    fn start(&self);
    /// The calls since then.
    fn stop(&self) -> ApiCalls;
}

/// What one token costs in steady decode. One sequence is sampled with top-k and top-p, which is greedy's path and more.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct StepCounts {
    /// Kernels launched.
    pub dispatches: f64,
    /// Those for a layer: all but the embedding, the head and the choice of token, over the layers.
    pub layer_dispatches: f64,
    /// Submissions to the queue.
    pub submits: f64,
    /// Buffers created.
    pub buffers: f64,
    /// Bind groups created.
    pub bind_groups: f64,
    /// Shaders compiled.
    pub shaders: f64,
    /// Bytes read back.
    pub bytes_read_back: f64,
    /// Steps that were queued only after the last had been read.
    pub waits: f64,
    /// The passes that the step's products make over their weights, from the tiles of the kernels that it launches.
    pub weight_reads: f64,
    /// The median time for which the host is busy.
    pub host_ms: f64,
    /// Shaders compiled, in all, by prompts of four new lengths.
    pub new_length_shaders: u64,
}

pub async fn count(model: &Loaded, workload: Workload, counter: &impl CallCounter) -> Result<StepCounts, Error> {
    let (device, decoder) = (&model.device, &model.network.decoder);
    let mut options = Options::default();
    options.max_new_tokens = Some(1);
    counter.start();
    let prompts = async {
        for length in NEW_LENGTHS {
            watch(model, length, &options, |_, _| {}).await?;
        }
        Ok::<_, Error>(())
    };
    let (outcome, new_length_shaders) = (prompts.await, counter.stop().shaders);
    outcome?;

    // The last two steps queue none after them.
    let (last_counted, timed) = (EARLY + COUNTED, workload.new_tokens.min(TIMED));
    options.max_new_tokens = Some(last_counted + timed + 2);
    options.num_beams = Some(workload.num_beams);
    if workload.num_beams == 1 {
        (options.do_sample, options.top_k, options.top_p) = (Some(true), Some(40), Some(0.9));
    }
    let (mut before, mut counted, mut busy) = (device.traffic(), None, Vec::new());
    let outcome = watch(model, PROMPT_TOKENS, &options, |done, busy_ms| {
        if done == EARLY {
            before = device.traffic();
            counter.start();
        } else if done == last_counted {
            counted = Some((counter.stop(), device.traffic()));
        }
        if (last_counted..=last_counted + timed).contains(&done) {
            busy.push(busy_ms);
        }
    })
    .await;
    let (calls, after) = counted.unwrap_or_else(|| (counter.stop(), device.traffic()));
    outcome?;

    let (mut trial, meter) = (Trial::new(device, decoder, PROMPT_TOKENS, workload.num_beams)?, Meter::counting(device));
    decoder.logits(meter.device(), &decoder.embed(meter.device(), &[Cursor::default()]));
    let outside_layers = meter.dispatches() + usize::from(workload.num_beams == 1);
    trial.prefill(meter.device()).await?;
    meter.take().await?;
    trial.step(meter.device()).await?;
    let weight_bytes: u64 = meter.take().await?.iter().map(|operation| operation.work.weight_bytes).sum();

    let each = |count: u64| count as f64 / COUNTED as f64;
    Ok(StepCounts {
        dispatches: each(calls.dispatches),
        layer_dispatches: (each(calls.dispatches) - outside_layers as f64) / decoder.depth() as f64,
        submits: each(calls.submits),
        buffers: each(calls.buffers),
        bind_groups: each(calls.bind_groups),
        shaders: each(calls.shaders),
        bytes_read_back: each(after.bytes_read - before.bytes_read),
        waits: each(after.waits - before.waits),
        weight_reads: weight_bytes as f64 / (decoder.bytes_per_step(0) + decoder.source_bytes_per_step(0)) as f64,
        host_ms: median(busy.windows(2).map(|pair| pair[1] - pair[0]).collect()),
        new_length_shaders,
    })
}
