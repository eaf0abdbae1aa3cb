//! What a device can do at best, and what the products make of that.

use cubecl::prelude::*;
use rayon::prelude::*;
use web_time::Instant;

use crate::cpu::{Host, vectorized, with_simd};
use crate::kernel::{F4, U4, group_of, sum4};
use crate::{Device, DeviceError, Fused, Storage, Weight, WeightWriter, linear};

/// A measurement is repeated until it takes this long.
const SECONDS: f64 = 0.25;
const WIDTH: usize = 2048;
/// Rows of 256 MiB, which is more than any device's cache holds.
const LARGE: usize = 32 * WIDTH;
const GROUP: usize = 64;
/// The vectors that an invocation reads, and the turns of its arithmetic.
const RUN: usize = 512;
const TURNS: usize = 1024;
/// Independent sums, enough to hide the latency of each.
const CHAINS: usize = 4;

/// Rates of reading and of arithmetic.
#[derive(Clone, Copy, Debug)]
pub struct Rates {
    /// From memory, not from a cache.
    pub bytes_per_second: f64,
    /// Multiplications and additions of `f32`.
    pub flops: f64,
}

impl Rates {
    /// Those of kernels that do nothing else, unless a product reads faster.
    pub async fn peak(device: &Device) -> Result<Self, DeviceError> {
        let large = weight(device, LARGE).await?;
        let mut bytes_per_second = large.bytes() as f64 / seconds_per_product(device, 1, &large).await?;
        // Real GPUs want neighbours to read neighbouring words, and software ones each to read on.
        for interleaved in [false, true] {
            let seconds = seconds_per_call(device, || stream(device, &large, interleaved)).await?;
            bytes_per_second = bytes_per_second.max(large.bytes() as f64 / seconds);
        }
        let mut flops = 0.0;
        let seconds = seconds_per_call(device, || flops = spin(device)).await?;
        Ok(Self { bytes_per_second, flops: flops / seconds })
    }

    /// Those of products with 16-bit weights: of one token, and of 256.
    pub async fn of_products(device: &Device) -> Result<Self, DeviceError> {
        let large = weight(device, LARGE).await?;
        let bytes_per_second = large.bytes() as f64 / seconds_per_product(device, 1, &large).await?;
        drop(large);
        let seconds = seconds_per_product(device, 256, &weight(device, WIDTH).await?).await?;
        Ok(Self { bytes_per_second, flops: 2.0 * 256.0 * (WIDTH * WIDTH) as f64 / seconds })
    }
}

async fn weight(device: &Device, rows: usize) -> Result<Weight, DeviceError> {
    // Small numbers that vary, since some GPUs compress memory that does not.
    let number = |index: usize| 0x3c00 | ((index as u32).wrapping_mul(0x9e37_79b9) >> 16) as u16 & 0x80ff;
    let slice: Vec<u8> = (0..WIDTH * WIDTH).flat_map(|index| number(index).to_le_bytes()).collect();
    let whole_buffers = device.clone().with_whole_buffers();
    let mut writer = WeightWriter::new(&whole_buffers, rows, WIDTH, Storage::Bf16);
    for _ in 0..rows / WIDTH {
        writer.append(&slice);
        device.finish().await?;
    }
    Ok(writer.finish())
}

async fn seconds_per_product(device: &Device, tokens: usize, weight: &Weight) -> Result<f64, DeviceError> {
    let x = device.floats(vec![0.5; tokens * WIDTH], [tokens, WIDTH]);
    seconds_per_call(device, || drop(linear(device, &x, weight, Fused::default()))).await
}

async fn seconds_per_call(device: &Device, mut call: impl FnMut()) -> Result<f64, DeviceError> {
    let mut time = async |repeats: usize| {
        let start = Instant::now();
        (0..repeats).for_each(|_| call());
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

/// Reads every word of a weight.
fn stream(device: &Device, weight: &Weight, interleaved: bool) {
    for (_, piece) in weight.pieces() {
        if !device.is_gpu() {
            let fold = |words: &[u32]| vectorized(|| words.iter().fold(0, |all, word| all ^ word));
            std::hint::black_box(Host::words(piece).par_chunks(1 << 18).map(fold).max());
            continue;
        }
        let groups = piece.shape().num_elements() / (4 * RUN * GROUP);
        let (words, out) = (device.bind(piece), device.bind(&device.empty([groups, GROUP])));
        let [apart, step] = if interleaved { [1, GROUP] } else { [RUN, 1] };
        device.launch([groups, 1, 1], move |client, grid| unsafe {
            stream_kernel::launch_unchecked(client, grid, group_of(GROUP), words, out, apart, step)
        });
    }
}

/// Multiplies and adds in registers, and returns how many operations that was.
fn spin(device: &Device) -> f64 {
    if !device.is_gpu() {
        return (0..4 * rayon::current_num_threads()).into_par_iter().map(|_| with_simd(Spin)).sum();
    }
    let groups = 2048;
    let out = device.bind(&device.empty([groups, GROUP]));
    device.launch([groups, 1, 1], move |client, grid| unsafe {
        spin_kernel::launch_unchecked(client, grid, group_of(GROUP), out, TURNS / 4, 0.5)
    });
    2.0 * (groups * GROUP) as f64 * (TURNS * CHAINS * 4) as f64
}

struct Spin;

impl pulp::WithSimd for Spin {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, simd: S) -> f64 {
        let (half, turns) = (simd.splat_f32s(std::hint::black_box(0.5)), TURNS * TURNS / 4);
        let mut sums: [S::f32s; 3 * CHAINS] = std::array::from_fn(|chain| simd.splat_f32s(chain as f32));
        for _ in 0..turns {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f32s(*sum, half, half);
            }
        }
        std::hint::black_box(sums);
        (2 * turns * size_of_val(&sums) / 4) as f64
    }
}

#[cube(launch_unchecked)]
fn stream_kernel(words: &[U4], out: &mut [f32], #[comptime] apart: usize, #[comptime] step: usize) {
    let first = CUBE_POS * GROUP * RUN + UNIT_POS as usize * apart;
    let mut all = U4::new(0u32);
    for turn in range_stepped(0usize, RUN, 8usize) {
        #[unroll]
        for next in 0..8usize {
            all |= words[first + (turn + next) * step];
        }
    }
    out[CUBE_POS * GROUP + UNIT_POS as usize] = sum4(F4::cast_from(all));
}

#[cube(launch_unchecked)]
fn spin_kernel(out: &mut [f32], turns: usize, factor: f32) {
    let mut sums = Array::<F4>::new(CHAINS);
    #[unroll]
    for chain in 0..CHAINS {
        let mut start = F4::new(f32::cast_from(UNIT_POS));
        #[unroll]
        for i in 0..4usize {
            start.insert(i, start.extract(i) + comptime!((4 * chain + i) as f32));
        }
        sums[chain] = start;
    }
    for _ in 0..turns {
        #[unroll]
        for step in 0..comptime!(4 * CHAINS) {
            let chain = comptime!(step % CHAINS);
            sums[chain] = fma(sums[chain], F4::new(factor), F4::new(factor));
        }
    }
    let mut total = F4::new(0.0f32);
    #[unroll]
    for chain in 0..CHAINS {
        total += sums[chain];
    }
    out[CUBE_POS * GROUP + UNIT_POS as usize] = sum4(total);
}
