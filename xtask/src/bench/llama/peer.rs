//! The peer's side: llama.cpp, with our models converted for it.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fmt, fs};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::bench::comparison::{Figure, Weights};
use crate::bench::ours::PICTURE;
use crate::bench::{SMOLLM2, SMOLVLM};
use crate::paths::{self, Paths};
use crate::process::{Run, which};
use crate::setup::vulkan::Kind;
use crate::setup::{Venv, Vulkan, conda};

const CONVERTER: &str = "tests/peers/to_gguf.py";
const REQUIREMENTS: &str = "tests/peers/requirements.txt";
/// llama.cpp's type of 4.5 bits a weight.
const QUANTIZED: &str = "q4_0";

/// The switches that change llama.cpp's speed on Vulkan. Which way depends on the device and the figure.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Settings {
    cooperative_matrices: bool,
    flash_attention: bool,
}

/// Every combination.
pub const SETTINGS: [Settings; 4] = [
    Settings { cooperative_matrices: false, flash_attention: false },
    Settings { cooperative_matrices: false, flash_attention: true },
    Settings { cooperative_matrices: true, flash_attention: false },
    Settings { cooperative_matrices: true, flash_attention: true },
];

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (matrices, flash) = (on_or_off(self.cooperative_matrices), on_or_off(self.flash_attention));
        write!(f, "cooperative matrices {matrices}, flash attention {flash}")
    }
}

fn on_or_off(on: bool) -> &'static str {
    if on { "on" } else { "off" }
}

/// How many of a model's layers a converted copy has.
#[derive(Clone, Copy)]
enum Depth {
    Whole,
    /// One in twelve. Layers are alike, so this ranks settings as the whole model would, in a fraction of the time.
    Shallow,
}

/// The folder of llama.cpp's programs: conda-forge's build, or else the one on `PATH`.
fn programs(paths: &Paths) -> Result<PathBuf> {
    let installed = conda::PEER.get(paths)?.map(|folder| folder.join("bin"));
    installed.or_else(|| Some(which("llama-bench")?.parent()?.to_owned())).context(
        "put micromamba on PATH to get llama.cpp from conda-forge, \
         or put llama-bench, llama-mtmd-cli and llama-quantize from a Vulkan build of llama.cpp there",
    )
}

/// Its programs, its copies of the models, and the device that it is to use.
pub struct Peer<'a> {
    programs: PathBuf,
    converted: PathBuf,
    vulkan: &'a Vulkan,
}

impl<'a> Peer<'a> {
    /// Converts the models, unless this version of the converter has already done so.
    pub fn prepare(paths: &Paths, vulkan: &'a Vulkan) -> Result<Self> {
        let peer = Self { programs: programs(paths)?, converted: paths.tools.join("gguf"), vulkan };
        let recipe = format!("{QUANTIZED}\n{}", fs::read_to_string(CONVERTER)?);
        paths::make_once(&peer.converted, &recipe, || peer.convert(&Venv::for_peers(paths, &[REQUIREMENTS])?))?;
        Ok(peer)
    }

    fn convert(&self, python: &Venv) -> Result<()> {
        for (depth, share) in [(Depth::Whole, "1"), (Depth::Shallow, "1/12")] {
            for model in [SMOLLM2, SMOLVLM] {
                let out = self.folder(model, depth);
                python.command("python").args([CONVERTER, model]).arg(out).args(["--layer-share", share]).prepare()?;
            }
            // Without --pure the head would keep more bits than ours.
            let files = [Weights::Stored, Weights::Q4].map(|weights| self.decoder(depth, weights));
            let mut quantize = Command::new(self.programs.join("llama-quantize"));
            quantize.arg("--pure").args(files).arg(QUANTIZED).envs(self.vulkan.variables.clone()).read()?;
        }
        Ok(())
    }

    /// A text that changes with the device, the choice of driver and the build.
    pub fn identity(&self) -> Result<String> {
        let program = self.programs.join(format!("llama-bench{}", env::consts::EXE_SUFFIX));
        let built = fs::metadata(&program)?.modified()?;
        Ok(format!("{}\n{} {built:?}", self.vulkan, program.display()))
    }

    /// A measurement that is only good for ranking settings.
    pub fn probe(&self, figure: Figure, settings: Settings) -> Result<f64> {
        // A GPU has time for the whole model, and a shallow one would measure little but its launch costs.
        let depth = if self.vulkan.device.kind == Kind::Software { Depth::Shallow } else { Depth::Whole };
        self.measure_at(depth, figure, settings)
    }

    /// One measurement, in a new process.
    pub fn measure(&self, figure: Figure, settings: Settings) -> Result<f64> {
        self.measure_at(Depth::Whole, figure, settings)
    }

    fn measure_at(&self, depth: Depth, figure: Figure, settings: Settings) -> Result<f64> {
        let decoder = self.decoder(depth, figure.weights());
        match figure {
            Figure::Prefill { tokens } => self.tokens_per_second(&decoder, settings, [tokens, 0, 0]),
            Figure::Decode { tokens, after, .. } => self.tokens_per_second(&decoder, settings, [0, tokens, after]),
            Figure::Tile => self.tile_milliseconds(depth, settings),
        }
    }

    fn tokens_per_second(&self, decoder: &Path, settings: Settings, lengths: [usize; 3]) -> Result<f64> {
        #[derive(Deserialize)]
        struct Measured {
            gpu_info: String,
            avg_ts: f64,
        }
        let [prompt, new, cached] = lengths.map(|length| length.to_string());
        let output = self
            .command("llama-bench", settings)
            .arg("--model")
            .arg(decoder)
            .args(["--n-prompt", &prompt, "--n-gen", &new, "--n-depth", &cached, "--repetitions", "1"])
            .args(["--flash-attn", if settings.flash_attention { "1" } else { "0" }, "--output", "json"])
            .read()?;
        let [measured]: [Measured; 1] = serde_json::from_str(&output).context("cannot read llama-bench's output")?;
        let (used, wanted) = (&measured.gpu_info, &self.vulkan.device.name);
        ensure!(used.contains(wanted), "llama.cpp ran on {used:?}, not on {wanted}");
        Ok(measured.avg_ts)
    }

    /// llama.cpp has no benchmark for images, but logs the time of each tile. It encodes a picture as two, a slice
    /// and an overview, and the first includes compiling shaders.
    fn tile_milliseconds(&self, depth: Depth, settings: Settings) -> Result<f64> {
        let mut command = self.command("llama-mtmd-cli", settings);
        // The text model has no part in the figure, so the shallow one saves waiting for it between the tiles.
        command.arg("--model").arg(self.folder(SMOLVLM, Depth::Shallow).join("text.gguf"));
        command.arg("--mmproj").arg(self.folder(SMOLVLM, depth).join("vision.gguf"));
        command.args(["--image", PICTURE, "--prompt", "Describe this.", "--predict", "1", "--verbose"]);
        command.args(["--no-warmup", "--flash-attn", on_or_off(settings.flash_attention)]);
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot start llama-mtmd-cli")?;
        let log = BufReader::new(child.stderr.take().context("llama-mtmd-cli has no log")?);
        let warm_tile = second_tile(log.split(b'\n').map_while(Result::ok).map(|l| String::from_utf8_lossy(&l).into()));
        child.kill()?;
        child.wait()?;
        warm_tile
    }

    fn command(&self, program: &str, settings: Settings) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.args(["--n-gpu-layers", "99"]).envs(self.vulkan.variables.clone());
        // llama.cpp passes over a software device unless it is named.
        command.env("GGML_VK_VISIBLE_DEVICES", self.vulkan.device.index.to_string());
        for switch in ["GGML_VK_DISABLE_COOPMAT", "GGML_VK_DISABLE_COOPMAT2"] {
            if settings.cooperative_matrices {
                command.env_remove(switch);
            } else {
                command.env(switch, "1");
            }
        }
        command
    }

    fn decoder(&self, depth: Depth, weights: Weights) -> PathBuf {
        self.folder(SMOLLM2, depth).join(if weights == Weights::Q4 { "text-q4.gguf" } else { "text.gguf" })
    }

    fn folder(&self, model: &str, depth: Depth) -> PathBuf {
        self.converted.join(model).join(match depth {
            Depth::Whole => "whole",
            Depth::Shallow => "shallow",
        })
    }
}

/// Reads llama-mtmd-cli's log as far as the second tile's time.
fn second_tile(log: impl Iterator<Item = String>) -> Result<f64> {
    let (mut on_vulkan, mut warm, mut last) = (false, false, String::new());
    for line in log {
        on_vulkan |= line.contains("CLIP using Vulkan");
        if let Some((_, time)) = line.split_once("image slice encoded in ") {
            ensure!(on_vulkan, "llama.cpp did not encode the image on Vulkan");
            if warm {
                return time.trim().trim_end_matches(" ms").parse().with_context(|| format!("cannot read {line:?}"));
            }
            warm = true;
        }
        last = line;
    }
    bail!("llama-mtmd-cli ended before its second tile, with {last:?}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_warm_tile_on_vulkan_counts() {
        let read = |lines: &[&str]| second_tile(lines.iter().map(|line| line.to_string())).ok();
        let (cold, warm) = ("image slice encoded in 900 ms", "image slice encoded in 250 ms");
        assert_eq!(read(&["clip_ctx: CLIP using Vulkan0 backend", cold, "decoding", warm]), Some(250.0));
        assert_eq!(read(&["clip_ctx: CLIP using Vulkan0 backend", cold]), None);
        assert_eq!(read(&["clip_ctx: CLIP using CPU backend", cold, warm]), None);
    }
}
