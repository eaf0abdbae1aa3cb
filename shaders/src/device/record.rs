//! Recording a run of kernels once, to replay it without the cost of launching each.

use std::sync::{Arc, Mutex};

use cubecl::client::Graph;
use cubecl::prelude::{Client, CubeCount};
use cubecl::server::Handle;

use super::{Device, Gpu, Mode, lock};
use crate::DeviceError;

pub(super) type Launch = Box<dyn FnOnce(&Client, CubeCount) + Send>;

/// `Send` wherever there are threads. In a browser a model holds JavaScript values, which are not.
#[cfg(not(target_family = "wasm"))]
use std::marker::Send as Movable;
#[cfg(target_family = "wasm")]
use std::marker::Sized as Movable;

/// The launches of a step, held back while the step allocates, which cubecl forbids during a capture.
#[derive(Default)]
pub(super) struct Tape {
    launches: Mutex<Vec<([u32; 3], Launch)>>,
    buffers: Mutex<Vec<Handle>>,
}

impl Tape {
    pub fn push(&self, grid: [u32; 3], launch: Launch) {
        lock(&self.launches).push((grid, launch));
    }

    pub fn take(&self) -> Vec<([u32; 3], Launch)> {
        std::mem::take(&mut *lock(&self.launches))
    }

    pub fn keep(&self, buffer: Handle) {
        lock(&self.buffers).push(buffer);
    }
}

/// A step that is recorded the first time it runs on a GPU and replayed from then on.
///
/// A replay works on the buffers of that first run, so whatever changes between runs must be in tensors that the step
/// updates in place. When a tensor is replaced, start a new `Recording`.
pub struct Recording<T> {
    captured: Option<Captured<T>>,
}

struct Captured<T> {
    graph: Graph,
    output: T,
    _buffers: Vec<Handle>,
}

impl<T> Default for Recording<T> {
    fn default() -> Self {
        Self { captured: None }
    }
}

impl<T: Clone + Send> Recording<T> {
    /// Queues one run of `step` and returns its output. On a GPU `step` is called once, and must not read or wait.
    pub fn run(&mut self, device: &Device, step: impl FnOnce(&Device) -> T + Movable) -> Result<T, DeviceError> {
        let Some(gpu) = &device.gpu else { return Ok(device.in_pool(|| step(device))) };
        if matches!(device.mode, Mode::Rehearse | Mode::Meter(_)) {
            return Ok(step(device));
        }
        let captured = match &self.captured {
            Some(captured) => captured,
            None => self.captured.insert(capture(device, gpu, step)?),
        };
        gpu.note_step();
        let _no_capture_meanwhile = gpu.client();
        // SAFETY: `captured` keeps every buffer of the graph alive, and all work is on the one stream.
        gpu.failure.call(|| unsafe { captured.graph.replay() })?;
        Ok(captured.output.clone())
    }
}

impl Device {
    /// Runs many short operations. On the CPU it does so inside the pool, so that they do not each wake and wait for a thread.
    pub fn in_pool<T: Send>(&self, work: impl FnOnce() -> T + Movable) -> T {
        #[cfg(not(target_family = "wasm"))]
        if !self.is_gpu() {
            return rayon::scope(|_| work());
        }
        work()
    }
}

fn capture<T>(device: &Device, gpu: &Gpu, step: impl FnOnce(&Device) -> T) -> Result<Captured<T>, DeviceError> {
    let tape = Arc::new(Tape::default());
    let output = step(&Device { mode: Mode::Record(tape.clone()), ..device.clone() });
    gpu.note_memory();

    let client = gpu.client();
    gpu.failure.call(|| client.graph_prepare().and_then(|()| client.start_capture()))?;
    tape.take().into_iter().for_each(|([x, y, z], launch)| launch(&client, CubeCount::Static(x, y, z)));
    let graph = gpu.failure.call(|| client.stop_capture())?;
    let buffers = std::mem::take(&mut *lock(&tape.buffers));
    Ok(Captured { graph, output, _buffers: buffers })
}
