//! Counting calls into wgpu, each of which it logs.

use std::sync::{Mutex, MutexGuard, PoisonError};

use log::{LevelFilter, Log, Metadata, Record};
use ocellus::{ApiCalls, CallCounter};

pub struct WgpuLog;

static CALLS: Mutex<Option<ApiCalls>> = Mutex::new(None);

fn calls() -> MutexGuard<'static, Option<ApiCalls>> {
    CALLS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl CallCounter for WgpuLog {
    fn start(&self) {
        // This program has no other logger, so a refusal means that this one is in place.
        let _ = log::set_logger(&WgpuLog);
        *calls() = Some(ApiCalls::default());
        log::set_max_level(LevelFilter::Trace);
    }

    fn stop(&self) -> ApiCalls {
        log::set_max_level(LevelFilter::Off);
        calls().take().unwrap_or_default()
    }
}

impl Log for WgpuLog {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("wgpu_core")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let message = record.args().to_string();
        let Some(calls) = &mut *calls() else { return };
        match message.split(' ').next().unwrap_or_default() {
            "ComputePass::dispatch" | "ComputePass::dispatch_indirect" => calls.dispatches += 1,
            "Queue::submit" if message == "Queue::submit" => calls.submits += 1,
            "Device::create_buffer" => calls.buffers += 1,
            "Device::create_bind_group" => calls.bind_groups += 1,
            "Device::create_compute_pipeline" => calls.shaders += 1,
            _ => {}
        }
    }

    fn flush(&self) {}
}
