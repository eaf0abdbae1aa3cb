//! Guard zones after buffers, with which the kernel checks catch stray reads and writes.

use std::sync::{Arc, Mutex};

use cubecl::server::Handle;

use super::{Device, Gpu, Mode, lock};
use crate::DeviceError;

/// Not a number as an `f32`, or as two `f16` or `bf16`, so that reading it spoils the result.
const POISON: [u8; 4] = 0x7fc5_7fc5_u32.to_le_bytes();
const ZONE_BYTES: usize = 64 << 10;

/// Each guarded buffer, with the offset of its zone.
#[derive(Default)]
pub(super) struct Guards(Mutex<Vec<(Handle, usize)>>);

impl Guards {
    pub fn holding(&self, gpu: &Gpu, bytes: &[u8]) -> Handle {
        let handle = gpu.client().create_from_slice(&[bytes, &POISON.repeat(ZONE_BYTES / 4)].concat());
        lock(&self.0).push((handle.clone(), bytes.len()));
        handle
    }

    pub fn poisoned(&self, gpu: &Gpu, bytes: usize) -> Handle {
        self.holding(gpu, &POISON.repeat(bytes / 4))
    }
}

impl Device {
    /// A handle whose outputs start as poison, and whose buffers are bound with a zone of poison after them.
    pub(crate) fn guarded(&self) -> Self {
        Self { mode: Mode::Guard(Arc::default()), ..self.clone() }
    }

    /// Whether every zone made through this handle is as it was.
    pub(crate) async fn guards_intact(&self) -> Result<bool, DeviceError> {
        let Mode::Guard(guards) = &self.mode else { return Ok(true) };
        let buffers = std::mem::take(&mut *lock(&guards.0));
        for (handle, zone) in buffers {
            let bytes = self.gpu().read(handle).await?;
            if bytes[zone..zone + ZONE_BYTES].chunks(4).any(|word| word != POISON) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
