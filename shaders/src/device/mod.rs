//! The compute device: where tensors live and how kernels reach it.

mod failure;
mod gpu;
mod guard;
#[cfg(not(target_family = "wasm"))]
mod list;
mod memory;
mod meter;
mod open;
mod readback;
mod record;
mod rehearsal;
mod reserved;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cubecl::prelude::{Client, CubeCount};

use crate::DeviceError;
use crate::linear::FEW_TOKENS;
use crate::team::Team;
use gpu::Gpu;
pub use gpu::Traffic;
use guard::Guards;
#[cfg(not(target_family = "wasm"))]
pub use list::{Adapter, adapters};
use meter::Log;
pub use meter::{Measured, Meter, Work};
pub use open::DeviceChoice;
pub use record::Recording;
use record::Tape;
pub use rehearsal::Backlog;

/// The family of kernel shapes to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KernelClass {
    /// As [`Self::Hardware`], with sums through subgroups where the adapter has them. wgpu offers none in a browser.
    Subgroups,
    /// For real GPUs: neighbouring invocations read neighbouring words and share tiles through workgroup memory.
    Hardware,
    /// For GPUs emulated on a CPU, where barriers and workgroup memory cost more than they save.
    Software,
}

/// What becomes of the kernels launched through one handle.
#[derive(Clone)]
enum Mode {
    Run,
    /// Each kernel runs a single workgroup: enough to make the driver compile it.
    Rehearse,
    Record(Arc<Tape>),
    /// Each new buffer ends in a guard zone.
    Guard(Arc<Guards>),
    Meter(Arc<Log>),
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A cheap, shareable handle to a GPU or to the CPU.
#[derive(Clone)]
pub struct Device {
    burn: burn::tensor::Device,
    gpu: Option<Arc<Gpu>>,
    class: KernelClass,
    max_weight_buffer: u64,
    for_prompts: bool,
    mode: Mode,
}

impl Device {
    /// The CPU, with as many threads as rayon has.
    pub fn cpu() -> Self {
        Self {
            burn: burn::tensor::Device::flex(),
            gpu: None,
            class: KernelClass::Software,
            max_weight_buffer: 1 << 30,
            for_prompts: false,
            mode: Mode::Run,
        }
    }

    fn on(gpu: Arc<Gpu>) -> Self {
        Self {
            burn: burn::tensor::Device::from(gpu.id.clone()),
            class: if gpu.software { KernelClass::Software } else { KernelClass::Subgroups },
            max_weight_buffer: gpu.max_buffer,
            for_prompts: false,
            gpu: Some(gpu),
            mode: Mode::Run,
        }
    }

    /// Forces a family of kernel shapes in place of the one that suits the adapter.
    pub fn with_kernels(self, class: KernelClass) -> Self {
        Self { class, ..self }
    }

    /// Splits weights and towers' activations over buffers of at most `bytes`, if that is below the device's own limit.
    pub fn with_max_weight_buffer(self, bytes: u64) -> Self {
        Self { max_weight_buffer: self.max_weight_buffer.min(bytes), ..self }
    }

    /// Undoes that.
    pub(crate) fn with_whole_buffers(self) -> Self {
        Self { max_weight_buffer: self.max_buffer().min(1 << 30), ..self }
    }

    /// A handle whose products of two to four tokens use the kernels for many, so that no length needs one of its own.
    pub fn for_prompts(&self) -> Self {
        Self { for_prompts: true, ..self.clone() }
    }

    /// Whether a product of so many tokens takes the kernels that are bound by reading the weight.
    pub(crate) fn are_few(&self, tokens: usize) -> bool {
        tokens <= if self.for_prompts { 1 } else { FEW_TOKENS }
    }

    /// The adapter and API, or the CPU and its thread count.
    pub fn name(&self) -> String {
        match (&self.gpu, rayon::current_num_threads()) {
            (Some(gpu), _) => gpu.name.clone(),
            (None, 1) => "CPU (1 thread)".into(),
            (None, threads) => format!("CPU ({threads} threads)"),
        }
    }

    /// Whether this is a GPU, real or emulated.
    pub fn is_gpu(&self) -> bool {
        self.gpu.is_some()
    }

    /// The size of the largest tensor that a kernel can bind, in bytes.
    pub fn max_buffer(&self) -> u64 {
        self.gpu.as_ref().map_or(u64::MAX, |gpu| gpu.max_buffer)
    }

    /// Submits the work queued so far. Long work calls this as it goes, since Windows resets a GPU that stays in one
    /// submission for two seconds.
    pub fn flush(&self) {
        match (&self.gpu, &self.mode) {
            (Some(gpu), Mode::Run) => gpu.flush(),
            (_, Mode::Meter(log)) => log.end_submission(),
            _ => {}
        }
    }

    /// Waits until the device has done all the work queued so far.
    pub async fn finish(&self) -> Result<(), DeviceError> {
        if let Mode::Meter(log) = &self.mode {
            log.end_submission();
        }
        match &self.gpu {
            Some(gpu) => gpu.finish().await,
            None => Ok(()),
        }
    }

    /// Fails if the GPU has failed for good, so that only opening it again can help.
    pub fn check_usable(&self) -> Result<(), DeviceError> {
        match self.gpu.as_ref().and_then(|gpu| gpu.failure.get()) {
            // Asking less of it now would not help.
            Some(DeviceError::OutOfMemory(_)) => Err(DeviceError::Failed("it ran out of memory earlier".into())),
            failure => failure.map_or(Ok(()), Err),
        }
    }

    /// What has come back from the GPU since it was opened.
    pub fn traffic(&self) -> Traffic {
        self.gpu.as_ref().map(|gpu| *lock(&gpu.traffic)).unwrap_or_default()
    }

    /// Whether invocations that read the same word each pay for it, as on SwiftShader.
    pub(crate) fn repeats_loads(&self) -> bool {
        self.gpu.as_ref().is_some_and(|gpu| gpu.swiftshader)
    }

    pub(crate) fn has_subgroups(&self) -> bool {
        self.gpu.as_ref().is_some_and(|gpu| gpu.subgroups)
    }

    /// A team of so many `lanes` on a real GPU, and of one on a software GPU.
    pub(crate) fn team(&self, lanes: usize) -> Team {
        match self.class {
            KernelClass::Software => Team { lanes: 1, shuffles: false },
            class => Team { lanes, shuffles: class == KernelClass::Subgroups && self.has_subgroups() },
        }
    }

    pub(crate) fn class(&self) -> KernelClass {
        self.class
    }

    /// The size above which weights and a tower's activations are split, in bytes.
    pub fn max_weight_buffer(&self) -> u64 {
        self.max_weight_buffer
    }

    /// Launches a kernel over `grid` workgroups.
    pub(crate) fn launch(&self, grid: [usize; 3], kernel: impl FnOnce(&Client, CubeCount) + Send + 'static) {
        let [x, y, z] = grid.map(|count| count as u32);
        match &self.mode {
            Mode::Run | Mode::Guard(_) => kernel(&self.gpu().client(), CubeCount::Static(x, y, z)),
            Mode::Rehearse => kernel(&self.gpu().client(), CubeCount::new_single()),
            Mode::Record(tape) => tape.push([x, y, z], Box::new(kernel)),
            Mode::Meter(log) => {
                *lock(&log.dispatches) += 1;
                if log.runs {
                    kernel(&self.gpu().client(), CubeCount::Static(x, y, z));
                }
            }
        }
    }

    fn gpu(&self) -> &Arc<Gpu> {
        self.gpu.as_ref().expect("operations check for a GPU before they launch")
    }
}

impl std::fmt::Debug for Device {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.name())
    }
}
