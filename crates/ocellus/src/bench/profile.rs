//! Time by kernel, against what the device can do.

use ocellus_shaders::{Measured, Meter, Rates};
use serde::Serialize;

use super::{SOUND_SECONDS, Workload};
use crate::Error;
use crate::generate::{Trial, sample_sound, sample_tile};
use crate::model::Loaded;

/// Where a model's time goes.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Profile {
    /// How fast a kernel that does nothing else reads memory, in 10^9 bytes a second.
    pub bandwidth_gb_per_s: f64,
    /// How fast one multiplies and adds, in 10^9 operations a second.
    pub gflops: f64,
    /// A tile and a sound, if the model takes them; the prompt; and one decode step.
    pub stages: Vec<StageProfile>,
}

/// The kernels of one stage.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct StageProfile {
    /// `image`, `audio`, `prefill` or `decode`.
    pub stage: String,
    /// The time of its kernels.
    pub ms: f64,
    /// The slowest first.
    pub kernels: Vec<KernelProfile>,
}

/// All calls of one kernel in a stage.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct KernelProfile {
    /// The operation, with a product's outputs and inputs.
    pub name: String,
    /// How often it ran.
    pub calls: usize,
    /// Its time in all.
    pub ms: f64,
    /// The rate at which it gets through its operands and results.
    pub gb_per_s: f64,
    /// That of its arithmetic.
    pub gflops: f64,
    /// The greater of those two, as a share of the device's. Operands in a cache can take it past one.
    pub share_of_peak: f64,
}

pub async fn profile(model: &Loaded, workload: Workload) -> Result<Profile, Error> {
    let (device, network) = (&model.device, &model.network);
    let (peak, meter, mut stages) = (Rates::peak(device).await?, Meter::timing(device), Vec::new());
    device.release_unused();
    if let Some(vision) = network.vision.as_ref().filter(|_| workload.media) {
        vision.tower.upload(device).await?.encode(meter.device(), &sample_tile(vision)?).await?;
        stages.push(stage("image", meter.take().await?, peak));
    }
    if let Some(hearing) = network.hearing.as_ref().filter(|_| workload.media) {
        hearing.tower.upload(device).await?.encode(meter.device(), &sample_sound(SOUND_SECONDS)?).await?;
        stages.push(stage("audio", meter.take().await?, peak));
    }
    let mut trial = Trial::new(device, &network.decoder, workload.prompt_tokens, workload.num_beams)?;
    trial.prefill(meter.device()).await?;
    stages.push(stage("prefill", meter.take().await?, peak));
    trial.step(meter.device()).await?;
    stages.push(stage("decode", meter.take().await?, peak));
    Ok(Profile { bandwidth_gb_per_s: peak.bytes_per_second / 1e9, gflops: peak.flops / 1e9, stages })
}

fn stage(name: &str, mut operations: Vec<Measured>, peak: Rates) -> StageProfile {
    operations.sort_by(|a, b| a.work.kernel.cmp(&b.work.kernel));
    let kernel = |calls: &[Measured]| {
        let seconds: f64 = calls.iter().map(|call| call.seconds).sum();
        let rate = |amount: fn(&Measured) -> u64| match seconds > 0.0 {
            true => calls.iter().map(amount).sum::<u64>() as f64 / seconds,
            false => 0.0,
        };
        let (bytes, flops) = (rate(|call| call.work.bytes), rate(|call| call.work.flops));
        KernelProfile {
            name: calls[0].work.kernel.clone(),
            calls: calls.len(),
            ms: seconds * 1e3,
            gb_per_s: bytes / 1e9,
            gflops: flops / 1e9,
            share_of_peak: (bytes / peak.bytes_per_second).max(flops / peak.flops),
        }
    };
    let mut kernels: Vec<_> = operations.chunk_by(|a, b| a.work.kernel == b.work.kernel).map(kernel).collect();
    kernels.sort_by(|a, b| b.ms.total_cmp(&a.ms));
    StageProfile { stage: name.into(), ms: kernels.iter().map(|kernel| kernel.ms).sum(), kernels }
}
