//! The failure that ends a GPU's use, and getting it to whoever waits for that GPU.

use std::fmt::Display;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use event_listener::Event;

use crate::DeviceError;

/// Once it is set, nothing read from the device can be trusted.
#[derive(Default)]
pub(super) struct Failure {
    first: OnceLock<DeviceError>,
    happened: Event,
}

impl Failure {
    /// Replaces cubecl's handlers, which panic, with ones that keep the first failure.
    pub fn watch(device: &wgpu::Device) -> Arc<Self> {
        #[cfg(not(target_family = "wasm"))]
        silence_failed_polls();
        let failure = Arc::new(Self::default());
        let (lost, uncaptured) = (failure.clone(), failure.clone());
        device.set_device_lost_callback(move |_, message| lost.set(of_loss(message)));
        device.on_uncaptured_error(Arc::new(move |error| {
            uncaptured.set(match error {
                wgpu::Error::OutOfMemory { .. } => out_of_memory(),
                other => DeviceError::failed(other),
            });
        }));
        failure
    }

    pub fn get(&self) -> Option<DeviceError> {
        self.first.get().cloned()
    }

    pub fn set(&self, error: DeviceError) {
        if self.first.set(error).is_ok() {
            self.happened.notify(usize::MAX);
        }
    }

    /// Reports the failure, which explains whatever else went wrong, before `result`'s own.
    pub fn check<T>(&self, result: Result<T, impl Display>) -> Result<T, DeviceError> {
        self.get().map_or_else(|| result.map_err(DeviceError::failed), Err)
    }

    /// Makes a call that blocks on cubecl, which passes on wgpu's panic at a lost device. Any other panic goes on.
    pub fn survive<T>(&self, call: impl FnOnce() -> T) -> Result<T, DeviceError> {
        catch_unwind(AssertUnwindSafe(call)).map_err(|panic| self.get().unwrap_or_else(|| resume_unwind(panic)))
    }

    /// Both of those.
    pub fn call<T, E: Display>(&self, call: impl FnOnce() -> Result<T, E>) -> Result<T, DeviceError> {
        self.check(self.survive(call)?)
    }

    /// Waits for the device, unless it fails. A loss kills the thread with which cubecl polls, so `work` may never end.
    pub async fn wait<T, E: Display>(
        self: Arc<Self>,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, DeviceError> {
        let (mut work, mut happened) = (pin!(work), self.happened.listen());
        poll_fn(|context| {
            // Only to be woken. It is ready only once the failure is set, which ends the wait.
            let _ = Pin::new(&mut happened).poll(context);
            let polled = self.get().map_or_else(|| self.survive(|| work.as_mut().poll(context)), Err);
            match polled {
                Ok(poll) => poll.map(|result| self.check(result)),
                Err(failure) => Poll::Ready(Err(failure)),
            }
        })
        .await
    }
}

fn out_of_memory() -> DeviceError {
    DeviceError::OutOfMemory("the GPU ran out of memory".into())
}

/// wgpu also gives a device up when an allocation of its own fails, such as an upload's staging buffer, and at any error
/// that it does not expect of a driver.
fn of_loss(message: String) -> DeviceError {
    let said = message.to_lowercase();
    if said.contains("out of memory") {
        out_of_memory()
    } else if said.starts_with("unexpected error") {
        DeviceError::Failed("its driver gave an unexpected error, as for a shader that it cannot compile".into())
    } else {
        DeviceError::Lost(message)
    }
}

/// wgpu panics when it polls a device that has failed. That failure is reported as an error, so the panic is not printed.
#[cfg(not(target_family = "wasm"))]
fn silence_failed_polls() {
    static HOOKED: std::sync::Once = std::sync::Once::new();
    HOOKED.call_once(|| {
        let earlier = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !panic.payload_as_str().is_some_and(|message| message.starts_with("Error in Device::poll")) {
                earlier(panic);
            }
        }));
    });
}

#[cfg(all(test, not(target_family = "wasm")))]
mod tests {
    use cubecl::prelude::*;
    use futures_lite::future::block_on;

    use crate::kernel::group_of;
    use crate::{Device, DeviceChoice};

    #[cube(launch_unchecked)]
    fn fill_kernel(out: &mut [f32]) {
        out[UNIT_POS as usize] = 1.0f32;
    }

    /// The device is opened with 256 invocations a workgroup.
    #[test]
    fn a_shader_that_fails_validation_gives_an_error_in_place_of_what_its_buffer_held() {
        let device = block_on(Device::open(DeviceChoice::NATIVE_GPU)).unwrap();
        let fill = |invocations: usize| {
            let tensor = device.floats(vec![0.0; invocations], [1, invocations]);
            let out = device.bind(&tensor);
            device.launch([1; 3], move |client, grid| unsafe {
                fill_kernel::launch_unchecked(client, grid, group_of(invocations), out)
            });
            block_on(device.read(&tensor))
        };
        let error = fill(512).unwrap_err();
        assert_eq!(error.code(), "shader_failed", "{error}");
        assert_eq!(fill(256).unwrap(), [1.0; 256]);
    }
}
