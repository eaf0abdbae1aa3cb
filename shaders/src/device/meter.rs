//! Measuring operations: what each reads and computes, and how long it takes.

use std::sync::{Arc, Mutex};

use cubecl::future::DynFut;
use web_time::Instant;

use super::{Device, Mode, lock};
use crate::DeviceError;

/// What an operation must do at the least.
#[derive(Clone, Debug, Default)]
pub struct Work {
    /// Its kernel, with a product's shape.
    pub kernel: String,
    /// The bytes of its operands and results.
    pub bytes: u64,
    /// Multiplications and additions.
    pub flops: u64,
    /// The bytes of its weight, times the passes over it that the kernel's tile makes.
    pub weight_bytes: u64,
}

impl Work {
    /// One that only reads and writes so many `f32` values.
    pub(crate) fn moving(kernel: &str, values: usize) -> Self {
        Self { kernel: kernel.into(), bytes: 4 * values as u64, ..Self::default() }
    }

    pub(crate) fn with_flops(self, flops: u64) -> Self {
        Self { flops, ..self }
    }
}

/// An operation that was launched through a [`Meter`].
#[derive(Clone, Debug)]
pub struct Measured {
    /// What it does.
    pub work: Work,
    /// Zero if it did not run, or was too short for the device's clock.
    pub seconds: f64,
}

type Seconds = DynFut<Result<f64, DeviceError>>;

#[derive(Default)]
pub(super) struct Log {
    /// Otherwise a GPU's launches are only counted.
    pub runs: bool,
    pub dispatches: Mutex<usize>,
    operations: Mutex<Vec<(Work, Seconds)>>,
    submissions: Mutex<Submissions>,
}

/// Multiplications and additions.
#[derive(Default)]
struct Submissions {
    open: u64,
    largest: u64,
}

impl Log {
    /// Here the work so far would go to the device.
    pub fn end_submission(&self) {
        lock(&self.submissions).open = 0;
    }

    fn count(&self, work: &Work) {
        let mut submissions = lock(&self.submissions);
        submissions.open += work.flops;
        submissions.largest = submissions.largest.max(submissions.open);
    }
}

/// Notes each operation that goes through its device.
pub struct Meter {
    device: Device,
    log: Arc<Log>,
}

impl Meter {
    /// Times each operation, on a GPU by its own clock.
    pub fn timing(device: &Device) -> Self {
        Self::new(device, true)
    }

    /// Runs nothing on a GPU, so results are meaningless.
    pub fn counting(device: &Device) -> Self {
        Self::new(device, false)
    }

    fn new(device: &Device, runs: bool) -> Self {
        let log = Arc::new(Log { runs, ..Log::default() });
        Self { device: Device { mode: Mode::Meter(log.clone()), ..device.clone() }, log }
    }

    /// The handle to give to operations.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The kernels launched so far.
    pub fn dispatches(&self) -> usize {
        *lock(&self.log.dispatches)
    }

    /// The most multiplications and additions so far between one [`Device::flush`] or [`Device::finish`] and the next.
    pub fn largest_submission(&self) -> u64 {
        lock(&self.log.submissions).largest
    }

    /// The operations since the last call, in order.
    pub async fn take(&self) -> Result<Vec<Measured>, DeviceError> {
        self.device.finish().await?;
        let (operations, mut measured) = (std::mem::take(&mut *lock(&self.log.operations)), Vec::new());
        for (work, seconds) in operations {
            measured.push(Measured { work, seconds: seconds.await? });
        }
        Ok(measured)
    }
}

/// An operation that is under way until this is dropped.
pub(crate) struct Span<'a> {
    log: &'a Log,
    work: Work,
    stop: Option<Box<dyn FnOnce() -> Seconds + 'a>>,
}

impl Drop for Span<'_> {
    fn drop(&mut self) {
        let seconds = self.stop.take().map_or_else(|| Box::pin(async { Ok(0.0) }) as Seconds, |stop| stop());
        self.log.count(&self.work);
        lock(&self.log.operations).push((std::mem::take(&mut self.work), seconds));
    }
}

impl Device {
    /// Begins an operation, if a [`Meter`] is watching. Operations do not nest.
    pub(crate) fn span(&self, work: impl FnOnce() -> Work) -> Option<Span<'_>> {
        let Mode::Meter(log) = &self.mode else { return None };
        Some(Span { log, work: work(), stop: log.runs.then(|| self.start_clock()) })
    }

    fn start_clock(&self) -> Box<dyn FnOnce() -> Seconds + '_> {
        let Some(gpu) = &self.gpu else {
            let start = Instant::now();
            return Box::new(move || Box::pin(std::future::ready(Ok(start.elapsed().as_secs_f64()))));
        };
        let window = gpu.failure.call(|| gpu.client().profile_start());
        Box::new(move || {
            let duration = window.and_then(|window| gpu.failure.call(|| gpu.client().profile_end(window)));
            Box::pin(async move { Ok(duration?.resolve().await.map_or(0.0, |ticks| ticks.duration().as_secs_f64())) })
        })
    }
}
