//! One open GPU: its queue, and the first failure that it reported.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use cubecl::bytes::Bytes;
use cubecl::prelude::Client;
use cubecl::server::Handle;
use cubecl::wgpu::WgpuDevice;
use cubecl::{MemoryAllocationMode, MemoryScope};

use super::readback::Readback;
use crate::DeviceError;

pub(super) struct Gpu {
    pub id: WgpuDevice,
    pub name: String,
    pub software: bool,
    pub max_buffer: u64,
    /// Locked for each call, and for the whole of a capture, which another thread's work must not enter.
    pub client: Mutex<Client>,
    /// Once set, nothing read from the device can be trusted.
    pub failure: Arc<OnceLock<DeviceError>>,
    pub peak_bytes: AtomicU64,
}

impl Gpu {
    pub fn client(&self) -> MutexGuard<'_, Client> {
        self.client.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reports a failure of the device, which explains whatever else went wrong, before `result`'s own.
    pub fn check<T>(&self, result: Result<T, impl std::fmt::Display>) -> Result<T, DeviceError> {
        match self.failure.get() {
            Some(failure) => Err(failure.clone()),
            None => result.map_err(DeviceError::failed),
        }
    }

    pub fn flush(&self) {
        if let Err(error) = self.client().flush() {
            self.failure.get_or_init(|| DeviceError::failed(error));
        }
    }

    pub async fn finish(&self) -> Result<(), DeviceError> {
        self.note_memory();
        let done = self.client().sync();
        self.check(done.await)
    }

    /// Queues the copy at once, so that later work does not change what is read.
    pub fn read(self: &Arc<Self>, handle: Handle) -> impl Future<Output = Result<Bytes, DeviceError>> + use<> {
        let (gpu, locked) = (self.clone(), self.client());
        let client = locked.clone();
        let read = Readback::start(async move { client.read_async(vec![handle]).await });
        async move { gpu.check(read.await).map(|mut buffers| buffers.remove(0)) }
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

    /// Returns the most memory that buffers were seen to hold.
    pub fn note_memory(&self) -> u64 {
        let bytes = self.client().memory_report(MemoryScope::Device).usage().bytes_reserved;
        self.peak_bytes.fetch_max(bytes, Ordering::Relaxed).max(bytes)
    }
}
