//! Checking and timing the kernels on a user's device, with no model.

use ocellus_shaders::checks::check_kernels_with_progress;
use ocellus_shaders::{Device, DeviceChoice, Fused, Storage, Weight, WeightWriter, linear};
use serde::Serialize;
use web_time::Instant;

use crate::Error;

/// A measurement is repeated until it takes this long.
const SECONDS: f64 = 0.25;
const WIDTH: usize = 2048;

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
    let speed = measure(&device).await;
    device.release_unused();
    Ok(SelfTest {
        device: device.name(),
        checks: checks.into_iter().map(|check| KernelCheck { name: check.name, failure: check.failure }).collect(),
        speed: speed?,
    })
}

async fn measure(device: &Device) -> Result<Speed, Error> {
    // More than any device's cache holds.
    let large = weight(device, 32 * WIDTH).await?;
    let weight_gigabytes_per_second = large.bytes() as f64 / 1e9 / seconds_per_product(device, 1, &large).await?;
    drop(large);
    let (tokens, square) = (256, weight(device, WIDTH).await?);
    let work = 2.0 * tokens as f64 * (WIDTH * WIDTH) as f64;
    Ok(Speed {
        weight_gigabytes_per_second,
        gigaflops: work / 1e9 / seconds_per_product(device, tokens, &square).await?,
    })
}

async fn weight(device: &Device, rows: usize) -> Result<Weight, Error> {
    // Small numbers that vary, since some GPUs compress memory that does not.
    let number = |index: usize| 0x3c00 | ((index as u32).wrapping_mul(0x9e37_79b9) >> 16) as u16 & 0x80ff;
    let slice: Vec<u8> = (0..WIDTH * WIDTH).flat_map(|index| number(index).to_le_bytes()).collect();
    let mut writer = WeightWriter::new(device, rows, WIDTH, Storage::Bf16);
    for _ in 0..rows / WIDTH {
        writer.append(&slice);
        device.finish().await?;
    }
    Ok(writer.finish())
}

async fn seconds_per_product(device: &Device, tokens: usize, weight: &Weight) -> Result<f64, Error> {
    let x = device.floats(vec![0.5; tokens * WIDTH], [tokens, WIDTH]);
    let time = async |repeats: usize| {
        let start = Instant::now();
        (0..repeats).for_each(|_| drop(linear(device, &x, weight, Fused::default())));
        device.finish().await.map(|()| start.elapsed().as_secs_f64())
    };
    // The first compiles the kernel.
    time(1).await?;
    let mut repeats = 1;
    loop {
        match time(repeats).await? {
            seconds if seconds >= SECONDS => return Ok(seconds / repeats as f64),
            _ => repeats *= 2,
        }
    }
}
