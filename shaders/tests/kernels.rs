//! The kernel checks on this machine's CPU and GPU, and the translation of every kernel for the APIs that it lacks.

use std::path::Path;
use std::time::Duration;

use cubecl::config::compilation::CompilationLogLevel;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};
use cubecl::launched::LaunchedKernels;
use futures_lite::future::block_on;
use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use ocellus_shaders::checks::check_kernels;
use ocellus_shaders::{Device, DeviceChoice};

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
fn gpu_kernels_equal_their_definitions_and_translate_to_msl_and_hlsl() {
    let log = Path::new(env!("CARGO_TARGET_TMPDIR")).join("kernels.log");
    std::fs::write(&log, "").unwrap();
    let mut config = CubeClRuntimeConfig::default();
    config.compilation.logger.level = CompilationLogLevel::Full;
    config.compilation.logger.file = Some(log.clone());
    CubeClRuntimeConfig::set(config);

    let launched = LaunchedKernels::new();
    assert_kernels_pass(&block_on(Device::open(DeviceChoice::NATIVE_GPU)).unwrap());

    let sources = logged_sources(&log, launched.finish().len());
    sources.iter().for_each(|source| translate(source));
    println!("{} kernel variants translated", sources.len());
}

/// The WGSL of all `count` kernels. cubecl writes its log from another thread.
fn logged_sources(log: &Path, count: usize) -> Vec<String> {
    assert!(count > 0);
    for _ in 0..300 {
        let text = std::fs::read_to_string(log).unwrap();
        let sources: Vec<String> =
            text.split("```wgsl").skip(1).filter_map(|rest| Some(rest.split_once("```")?.0.into())).collect();
        if sources.len() == count {
            return sources;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    panic!("{} does not hold the {count} kernels that were launched", log.display());
}

fn translate(source: &str) {
    let module = naga::front::wgsl::parse_str(source).unwrap();
    let name = &module.entry_points[0].name;
    // No optional capability, such as f16 or 64-bit values, but in the variants that are chosen for having subgroups.
    let shuffles = source.contains("subgroupShuffle");
    let capabilities = if shuffles { Capabilities::SUBGROUP } else { Capabilities::empty() };
    let info = Validator::new(ValidationFlags::all(), capabilities)
        .subgroup_stages(naga::valid::ShaderStages::COMPUTE)
        .subgroup_operations(naga::valid::SubgroupOperationSet::all())
        .validate(&module)
        .unwrap_or_else(|error| panic!("{name}: {error:?}"));

    let options = msl::Options { lang_version: (2, 1), fake_missing_bindings: true, ..Default::default() };
    let (_, translation) = msl::write_string(&module, &info, &options, &Default::default())
        .unwrap_or_else(|error| panic!("{name} to MSL: {error}"));
    assert!(matches!(translation.entry_point_names[..], [Ok(_)]), "{name} to MSL: {:?}", translation.entry_point_names);

    let shader_model = if shuffles { hlsl::ShaderModel::V6_0 } else { hlsl::ShaderModel::V5_1 };
    let options = hlsl::Options { shader_model, fake_missing_bindings: true, ..Default::default() };
    let reflection = hlsl::Writer::new(String::new(), &options, &Default::default()).write(&module, &info, None);
    let entry_points = reflection.unwrap_or_else(|error| panic!("{name} to HLSL: {error}")).entry_point_names;
    assert!(matches!(entry_points[..], [Ok(_)]), "{name} to HLSL: {entry_points:?}");
}
