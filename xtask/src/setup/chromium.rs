//! A browser with WebGPU.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::debian;
use crate::paths::Paths;
use crate::process::{Run, which};

const NAMES: [&str; 4] = ["chromium", "chromium-browser", "google-chrome", "chrome"];

/// Chromium cannot lay out text without a font, and a bare system has none.
const FONTS: &str = r#"<?xml version="1.0"?>
<fontconfig>
  <include ignore_missing="yes">/etc/fonts/fonts.conf</include>
  <dir prefix="relative">usr/share/fonts</dir>
  <cachedir prefix="xdg">fontconfig</cachedir>
</fontconfig>
"#;

/// The program that `CHROMIUM` names, or one on `PATH`, or Debian's.
pub fn chromium(paths: &Paths) -> Result<PathBuf> {
    if let Some(named) = env::var("CHROMIUM").ok().filter(|named| !named.is_empty()) {
        let program = Some(PathBuf::from(&named)).filter(|path| path.is_file()).or_else(|| which(&named));
        return program.with_context(|| format!("CHROMIUM is {named}, which is not a program: correct or unset it"));
    }
    if let Some(program) = NAMES.into_iter().find_map(which) {
        return Ok(program);
    }
    ensure!(debian::is_present(), "install Chromium or Chrome, then put it on PATH or set CHROMIUM to its full path");
    let prefix = debian::provide(paths, "chromium", &["chromium", "fonts-dejavu-core"])?;
    if prefix != Path::new("/") {
        fs::write(prefix.join("fonts.conf"), FONTS)?;
    }
    let fonts = "export FONTCONFIG_FILE=$prefix/fonts.conf";
    let program = debian::program(&prefix, "chromium", "usr/lib/chromium/chromium", fonts)?;
    Command::new(&program).arg("--version").read().context("install Chrome and set CHROMIUM to its full path")?;
    Ok(program)
}
