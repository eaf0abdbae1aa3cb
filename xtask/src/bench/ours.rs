//! Our side of the benchmark: `ocellus bench`.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::Figure;
use crate::PRODUCT;
use crate::paths::Paths;
use crate::process::{Run, cargo};
use crate::setup::Vulkan;

/// The length given to a stage that is not being measured: enough to run, and no more.
const FEW_TOKENS: u32 = 2;

#[derive(Deserialize)]
struct Measured {
    device: String,
    image_ms: Option<f64>,
    prefill_tokens_per_s: f64,
    decode_tokens_per_s: f64,
}

/// Builds the binary as the tests do. Without their dependencies' features, burn would be compiled again.
pub fn build_program(paths: &Paths) -> Result<PathBuf> {
    cargo(paths).arg("test").args(PRODUCT).args(["--test", "e2e", "--no-run"]).prepare()?;
    Ok(paths.target.join(format!("release/ocellus{}", env::consts::EXE_SUFFIX)))
}

/// The optimised binary, and the device it is to use.
pub struct Ours<'a> {
    program: PathBuf,
    vulkan: &'a Vulkan,
}

impl<'a> Ours<'a> {
    /// Builds the binary.
    pub fn build(paths: &Paths, vulkan: &'a Vulkan) -> Result<Self> {
        Ok(Self { program: build_program(paths)?, vulkan })
    }

    /// One measurement, in a new process.
    pub fn measure(&self, figure: Figure) -> Result<f64> {
        let (prompt_tokens, new_tokens) = match figure {
            Figure::Prefill { tokens } => (tokens, FEW_TOKENS),
            Figure::Decode { tokens, after } => (after, tokens),
            Figure::Tile => (FEW_TOKENS, FEW_TOKENS),
        };
        let output = Command::new(&self.program)
            .args(["bench", "--model", figure.model_and_unit().0, "--device", "vulkan", "--runs", "1", "--json"])
            .args(["--prompt-tokens", &prompt_tokens.to_string(), "--new-tokens", &new_tokens.to_string()])
            .envs(self.vulkan.variables.clone())
            .read()?;
        let measured: Measured = serde_json::from_str(&output).context("cannot read the output of `ocellus bench`")?;
        let (used, wanted) = (&measured.device, &self.vulkan.device.name);
        ensure!(used.contains(wanted), "Ocellus ran on {used}, not {wanted}: leave one driver in VK_DRIVER_FILES");
        match figure {
            Figure::Prefill { .. } => Ok(measured.prefill_tokens_per_s),
            Figure::Decode { .. } => Ok(measured.decode_tokens_per_s),
            Figure::Tile => measured.image_ms.context("`ocellus bench` gave no image_ms"),
        }
    }
}
