//! The kernel checks on this machine's CPU and GPU, and the translation of every kernel for the APIs that it lacks.

use futures_lite::future::block_on;
use ocellus_shaders::checks::check_kernels;
use ocellus_shaders::{Device, DeviceChoice};

fn gpu() -> Device {
    let choice = match std::env::consts::OS {
        "macos" => DeviceChoice::Metal,
        "windows" => DeviceChoice::Dx12,
        _ => DeviceChoice::Vulkan,
    };
    block_on(Device::open(choice)).unwrap()
}

fn assert_kernels_pass(device: &Device) {
    let checks = block_on(check_kernels(device));
    let failures: Vec<String> =
        checks.iter().filter_map(|check| Some(format!("{}: {}", check.name, check.failure.as_ref()?))).collect();
    assert!(!checks.is_empty() && failures.is_empty(), "on {device:?}:\n{}", failures.join("\n"));
    println!("{} checks passed on {device:?}", checks.len());
}

#[test]
fn cpu_kernels_equal_their_definitions() {
    assert_kernels_pass(&Device::cpu());
}

#[test]
fn gpu_kernels_equal_their_definitions() {
    assert_kernels_pass(&gpu());
}
