//! One open GPU: its queue, and the first failure that it reported.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use cubecl::bytes::Bytes;
use cubecl::prelude::Client;
use cubecl::server::Handle;
use cubecl::wgpu::WgpuDevice;
use cubecl::{MemoryAllocationMode, MemoryScope};

use super::failure::Failure;
use super::lock;
use super::readback::Readback;
use super::reserved::Reserved;
use crate::DeviceError;

/// Running totals of what the host has read from a GPU.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// Bytes.
    pub bytes_read: u64,
    /// Recorded steps that were queued with no read under way, so after the host had waited for the last one.
    pub waits: u64,
}

pub(super) struct Gpu {
    pub id: WgpuDevice,
    pub name: String,
    pub software: bool,
    pub swiftshader: bool,
    pub subgroups: bool,
    pub max_buffer: u64,
    /// Locked for each call, and for the whole of a capture, which another thread's work must not enter.
    pub client: Mutex<Client>,
    pub failure: Arc<Failure>,
    pub device: wgpu::Device,
    pub reserved: Reserved,
    pub peak_bytes: AtomicU64,
    pub traffic: Mutex<Traffic>,
    /// Each read holds a clone until it ends.
    pub reads: Arc<()>,
}

impl Gpu {
    pub fn client(&self) -> MutexGuard<'_, Client> {
        lock(&self.client)
    }

    pub fn flush(&self) {
        if let Err(error) = self.failure.call(|| self.client().flush()) {
            self.failure.set(error);
        }
    }

    /// Gets the work queued so far going, without waiting for its kernels to compile.
    pub fn start(&self) {
        if cfg!(target_family = "wasm") {
            return self.flush();
        }
        // Short of a blocking call, cubecl's thread begins only when it has been given this many.
        const BATCH: usize = 32;
        let client = self.client();
        // SAFETY: this is the mode that it has whenever the lock is free.
        (0..BATCH).for_each(|_| unsafe { client.allocation_mode(MemoryAllocationMode::Auto) });
    }

    pub fn note_step(&self) {
        lock(&self.traffic).waits += u64::from(Arc::strong_count(&self.reads) == 1);
    }

    pub async fn finish(&self) -> Result<(), DeviceError> {
        self.note_memory();
        let done = self.failure.survive(|| self.client().sync())?;
        self.failure.clone().wait(done).await
    }

    /// Queues the copy at once, so that later work does not change what is read.
    pub fn read(&self, handle: Handle) -> impl Future<Output = Result<Bytes, DeviceError>> + use<> {
        lock(&self.traffic).bytes_read += handle.size_in_used();
        let (failure, under_way, locked) = (self.failure.clone(), self.reads.clone(), self.client());
        let client = locked.clone();
        let read = Readback::start(failure.clone().wait(async move { client.read_async(vec![handle]).await }));
        async move {
            let _under_way = under_way;
            let mut buffers = read.await?;
            failure.get().map_or_else(|| Ok(buffers.remove(0)), Err)
        }
    }

    /// A buffer of its own, where a pool would round the size up and keep the memory afterwards.
    pub fn dedicated(&self, bytes: usize) -> Handle {
        let client = self.client();
        // SAFETY: the lock keeps other allocations out until the mode is restored.
        unsafe { client.allocation_mode(MemoryAllocationMode::Dedicated) };
        let handle = client.empty(bytes);
        // SAFETY: as above.
        unsafe { client.allocation_mode(MemoryAllocationMode::Auto) };
        handle
    }

    /// Frees the buffers of a GPU that has failed. cubecl and wgpu hold on to many, such as those of the last submission.
    pub fn retire(&self) {
        // There the worker ends, and would take this for a loss.
        if cfg!(target_family = "wasm") {
            return;
        }
        self.device.destroy();
        // wgpu frees them once it sees the queue empty, which a lost device may never show.
        let idle = wgpu::PollType::Wait { submission_index: None, timeout: Some(Duration::from_secs(10)) };
        let _ = self.failure.survive(|| self.device.poll(idle));
    }

    /// Returns the most memory that buffers were seen to hold.
    pub fn note_memory(&self) -> u64 {
        let report = self.failure.survive(|| self.client().memory_report(MemoryScope::Device));
        let bytes = report.map_or(0, |report| report.usage().bytes_reserved);
        self.peak_bytes.fetch_max(bytes, Ordering::Relaxed).max(bytes)
    }
}
