//! Checking and timing the kernels on a user's device, with no model.

use ocellus_shaders::checks::check_kernels_with_progress;
use ocellus_shaders::{Device, DeviceChoice, Rates};
use serde::Serialize;

use crate::Error;

/// Whether a device computes what it should, and how fast.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct SelfTest {
    /// The device that was tested.
    pub device: String,
    /// Every variant of every kernel.
    pub checks: Vec<KernelCheck>,
    /// The speed of the two kernels that take most of a model's time.
    pub speed: Speed,
}

/// One kernel variant compared with its definition.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct KernelCheck {
    /// The operation, its variant and its shape.
    pub name: String,
    /// What was wrong, if anything.
    pub failure: Option<String>,
}

/// The speed of products with 16-bit weights.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Speed {
    /// How fast one token passes through 256 MiB of weights. Divided by a model's size, it bounds the tokens a second.
    pub weight_gigabytes_per_second: f64,
    /// The arithmetic of a product of 256 tokens, which sets the time of prompts and images.
    pub gigaflops: f64,
}

/// Checks every kernel on a device and times the products. `on_progress` gets the parts that are done, and those in all.
pub async fn self_test(choice: DeviceChoice, mut on_progress: impl FnMut(usize, usize)) -> Result<SelfTest, Error> {
    let device = Device::open(choice).await?;
    let checks = check_kernels_with_progress(&device, |done, total| on_progress(done, total + 1)).await;
    let rates = Rates::of_products(&device).await;
    device.release_unused();
    let Rates { bytes_per_second, flops } = rates?;
    Ok(SelfTest {
        device: device.name(),
        checks: checks.into_iter().map(|check| KernelCheck { name: check.name, failure: check.failure }).collect(),
        speed: Speed { weight_gigabytes_per_second: bytes_per_second / 1e9, gigaflops: flops / 1e9 },
    })
}
