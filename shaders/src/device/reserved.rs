//! Destroying caches and other large buffers once they are dropped. In a browser wgpu leaves them to the garbage collector,
//! which does not feel the GPU's memory.

use std::sync::Mutex;

use cubecl::server::Handle;
use cubecl::wgpu::{AutoCompiler, WgpuServer};

use super::{Gpu, lock};

/// Only for dedicated buffers, which cubecl never hands out again.
#[derive(Default)]
pub(super) struct Reserved(Mutex<Vec<(Handle, wgpu::Buffer)>>);

impl Reserved {
    pub fn add(&self, gpu: &Gpu, handle: &Handle) {
        let found = gpu.client().get_resource::<WgpuServer<AutoCompiler>>(handle.clone());
        // Otherwise it was not allocated, and the next read says so.
        if let Ok(found) = found {
            lock(&self.0).push((handle.clone(), found.resource().buffer.clone()));
        }
    }

    pub fn destroy_dropped(&self, gpu: &Gpu) {
        // A handle can be mutated when only its pool has another, so when no tensor or recording has one.
        let mut all = lock(&self.0);
        let dropped: Vec<_> = all.extract_if(.., |(handle, _)| handle.can_mut()).collect();
        if !dropped.is_empty() {
            // Work that has been submitted outlives its buffers, and work that is only queued does not.
            gpu.flush();
        }
        for (handle, buffer) in dropped {
            if handle.memory.is_bound() { all.push((handle, buffer)) } else { buffer.destroy() }
        }
    }
}

#[cfg(all(test, not(target_family = "wasm")))]
mod tests {
    use futures_lite::future::block_on;

    use super::super::memory::Buffer;
    use super::{Reserved, lock};
    use crate::{Device, DeviceChoice, select_rows};

    #[test]
    fn only_a_dropped_buffer_is_destroyed_and_the_work_queued_on_it_is_done() {
        let device = block_on(Device::open(DeviceChoice::NATIVE_GPU)).unwrap();
        let (gpu, reserved) = (device.gpu(), Reserved::default());
        let [kept, dropped] = [1.0, 2.0].map(|value| {
            let mut tensor = device.reserve([1, 4]).unwrap();
            reserved.add(gpu, &tensor.cube().handle);
            device.write(vec![value; 4], &mut tensor);
            tensor
        });
        block_on(device.finish()).unwrap();
        let copy = select_rows(&device, &dropped, 0..1);
        drop(dropped);
        reserved.destroy_dropped(gpu);
        assert_eq!(lock(&reserved.0).len(), 1);
        assert_eq!([kept, copy].map(|tensor| block_on(device.read(&tensor)).unwrap()), [[1.0; 4], [2.0; 4]]);
    }
}
