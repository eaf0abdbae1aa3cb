//! A Rust toolchain that can build for the browser.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt};

use anyhow::{Result, bail};

use super::conda::Environment;
use crate::paths::Paths;
use crate::process::{self, Run, prepended, which};

const TARGET: &str = "wasm32-unknown-unknown";

const CONDA_RUST: Environment = Environment {
    name: "rust",
    packages: &["rust=1.96.0", "rust-std-wasm32-unknown-unknown=1.96.0"],
    proof: "lib/rustlib/wasm32-unknown-unknown",
};

/// A compiler that has the wasm target.
pub enum WasmToolchain {
    /// The one that built xtask.
    Current,
    /// conda-forge's, with the folder of its programs.
    Conda(PathBuf),
}

impl WasmToolchain {
    /// Takes the current compiler if it has the target or rustup can add it, and otherwise conda-forge's.
    pub fn get(paths: &Paths) -> Result<Self> {
        if current_has_target() {
            return Ok(Self::Current);
        }
        // An installed environment means that rustup failed before; asking it again would slow every job.
        if CONDA_RUST.existing(paths).is_none() && which("rustup").is_some() {
            match Command::new("rustup").args(["target", "add", TARGET]).prepare() {
                Ok(()) if current_has_target() => return Ok(Self::Current),
                _ => eprintln!("rustup did not add {TARGET}; trying conda-forge"),
            }
        }
        match CONDA_RUST.get(paths)? {
            Some(folder) => Ok(Self::Conda(folder.join("bin"))),
            None => bail!("run `rustup target add {TARGET}`, or put micromamba on PATH to get it from conda-forge"),
        }
    }

    /// `cargo SUBCOMMAND --target wasm32-unknown-unknown`.
    pub fn cargo(&self, paths: &Paths, subcommand: &str) -> Result<Command> {
        let mut command = match self {
            Self::Current => process::cargo(paths),
            Self::Conda(bin) => {
                let mut command = Command::new(bin.join("cargo"));
                process::forget_xtask_package(&mut command)
                    .env("PATH", prepended("PATH", [bin.clone()])?)
                    .env("CARGO", bin.join("cargo"))
                    .env("CARGO_TARGET_DIR", self.target_folder(paths))
                    .env_remove("RUSTC")
                    // It names the libraries of the toolchain that built xtask.
                    .env_remove("LD_LIBRARY_PATH");
                command
            }
        };
        command.args([subcommand, "--target", TARGET]);
        Ok(command)
    }

    /// Where builds with a profile put their modules.
    pub fn output_folder(&self, paths: &Paths, profile: &str) -> PathBuf {
        self.target_folder(paths).join(TARGET).join(profile)
    }

    fn target_folder(&self, paths: &Paths) -> PathBuf {
        match self {
            Self::Current => paths.target.clone(),
            // Two compilers in one folder would block each other and share nothing.
            Self::Conda(_) => paths.target.join("wasm"),
        }
    }
}

impl fmt::Display for WasmToolchain {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Current => write!(f, "the current toolchain"),
            Self::Conda(bin) => write!(f, "{}", bin.join("rustc").display()),
        }
    }
}

fn current_has_target() -> bool {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    rustc.args(["--print", "target-libdir", "--target", TARGET]).read().is_ok_and(|folder| Path::new(&folder).is_dir())
}
