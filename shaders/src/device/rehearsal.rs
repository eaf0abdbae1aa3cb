//! Having the driver compile kernels before their first use.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use cubecl::prelude::CubeCount;

use super::record::{Launch, Tape};
use super::{Device, Mode, lock};

/// Kernels to compile one at a time, each while the host does something else.
#[derive(Default)]
pub struct Backlog(Mutex<VecDeque<(Device, Launch)>>);

impl Device {
    /// A handle whose operations compile their kernels but leave meaningless results. The CPU compiles nothing.
    pub fn rehearsal(&self) -> Option<Self> {
        self.gpu.is_some().then(|| Self { mode: Mode::Rehearse, ..self.clone() })
    }
}

impl Backlog {
    /// Adds the kernels that `work` launches. On the CPU it is not called.
    pub fn add(&self, device: &Device, work: impl FnOnce(&Device)) {
        if device.is_gpu() {
            let tape = Arc::new(Tape::default());
            work(&Device { mode: Mode::Record(tape.clone()), ..device.clone() });
            lock(&self.0).extend(tape.take().into_iter().map(|(_, launch)| (device.clone(), launch)));
        }
    }

    /// Starts on the next kernel, if there is one, and does not wait for it.
    pub fn compile_next(&self) {
        if let Some((device, launch)) = lock(&self.0).pop_front() {
            launch(&device.gpu().client(), CubeCount::new_single());
            device.gpu().start();
        }
    }
}
