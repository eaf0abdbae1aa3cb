//! Compiling WGSL for a GPU that is not there, with Mesa's AMD driver.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use naga::back::spv;
use naga::valid::{Capabilities, ValidationFlags, Validator};

use crate::paths;
use crate::process::Run;

/// The Radeon RX 6800 and 6900, of RDNA 2.
pub const CHIP: &str = "navi21";
const MANIFESTS: &str = "/usr/share/vulkan/icd.d";
const ADVICE: &str = "this needs a C compiler, Mesa's AMD driver and Vulkan's headers: on Debian, install gcc, \
    mesa-vulkan-drivers and libvulkan-dev";

/// What the driver's compiler reports of one shader.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Statistics {
    pub vector_registers: u64,
    /// Vector and scalar registers.
    pub spills: u64,
    /// Private memory outside the registers, which spills and arrays with run-time indices take.
    pub scratch_bytes: u64,
    pub shared_bytes: u64,
    /// The subgroups that one SIMD can hold at once.
    pub occupancy: u64,
}

impl Statistics {
    fn parse(report: &str) -> Result<Self> {
        let figures: BTreeMap<&str, &str> = report.lines().filter_map(|line| line.split_once(": ")).collect();
        let figure = |name: &str| -> Result<u64> {
            Ok(figures.get(name).with_context(|| format!("the driver reported no {name}"))?.parse()?)
        };
        Ok(Self {
            vector_registers: figure("VGPRs")?,
            spills: figure("Spilled VGPRs")? + figure("Spilled SGPRs")?,
            scratch_bytes: figure("Scratch size")?,
            shared_bytes: figure("LDS size")?,
            occupancy: figure("Subgroups per SIMD")?,
        })
    }
}

/// The program that asks the driver, and the driver's manifest.
pub struct Radv {
    program: PathBuf,
    manifest: PathBuf,
}

impl Radv {
    /// Compiles `gpu-stats/gpu_stats.c` of `shared` into `folder`.
    pub fn build(shared: &Path, folder: &Path) -> Result<Self> {
        let manifest = paths::find(Path::new(MANIFESTS), "radeon_icd").context(ADVICE)?;
        let (source, program) = (shared.join("gpu-stats/gpu_stats.c"), folder.join("gpu_stats"));
        Command::new("cc").arg("-O1").arg(source).args(["-lvulkan", "-o"]).arg(&program).read().context(ADVICE)?;
        Ok(Self { program, manifest })
    }

    /// The statistics of a shader with one entry point. Its SPIR-V is left in the file `spirv`.
    pub fn statistics(&self, wgsl: &str, spirv: &Path) -> Result<Statistics> {
        let module = naga::front::wgsl::parse_str(wgsl).map_err(|error| anyhow!(error.emit_to_string(wgsl)))?;
        fs::write(spirv, translate(&module)?)?;
        let variables = module.global_variables.iter().map(|(_, variable)| variable);
        let uniforms = variables.filter(|variable| variable.space == naga::AddressSpace::Uniform);

        let mut command = Command::new(&self.program);
        command.arg(spirv).arg(&module.entry_points.first().context("no entry point")?.name);
        command.args(uniforms.filter_map(|variable| Some(variable.binding.as_ref()?.binding.to_string())));
        command.envs(["VK_ICD_FILENAMES", "VK_DRIVER_FILES"].map(|name| (name, &self.manifest)));
        command.envs([("RADV_FORCE_FAMILY", CHIP), ("MESA_SHADER_CACHE_DISABLE", "true"), ("NODEVICE_SELECT", "1")]);
        Statistics::parse(&command.read()?)
    }
}

/// As wgpu translates the kernels that cubecl launches unchecked.
fn translate(module: &naga::Module) -> Result<Vec<u8>> {
    let info = Validator::new(ValidationFlags::empty(), Capabilities::all()).validate(module)?;
    let options = spv::Options {
        lang_version: (1, 5),
        flags: spv::WriterFlags::empty(),
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: false,
        emit_int_div_checks: false,
        ..Default::default()
    };
    Ok(spv::write_vec(module, &info, &options, None)?.into_iter().flat_map(u32::to_ne_bytes).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kinds_of_spill_count_and_a_missing_figure_is_an_error() {
        let report = "SGPRs: 128\nVGPRs: 48\nSpilled SGPRs: 2\nSpilled VGPRs: 5\nLDS size: 1024\nScratch size: 2048\n";
        let expected =
            Statistics { vector_registers: 48, spills: 7, scratch_bytes: 2048, shared_bytes: 1024, occupancy: 20 };
        assert_eq!(Statistics::parse(&format!("{report}Subgroups per SIMD: 20")).unwrap(), expected);
        assert!(Statistics::parse(report).is_err());
    }
}
