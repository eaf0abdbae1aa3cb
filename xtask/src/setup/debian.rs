//! Debian's packages: installed for root, and unpacked among the tools for anyone else.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::paths::{self, Paths};
use crate::process::{Run, which};

/// Whether this system's packages come from apt.
pub fn is_present() -> bool {
    cfg!(target_os = "linux") && which("apt-get").is_some() && which("dpkg").is_some()
}

/// Whether packages can be installed for the whole system.
pub fn is_root() -> bool {
    Command::new("id").arg("-u").read().is_ok_and(|id| id == "0")
}

/// Makes `packages` available, and returns the folder that stands for `/` in their paths.
pub fn provide(paths: &Paths, name: &str, packages: &[&str]) -> Result<PathBuf> {
    if is_root() {
        install(packages)?;
        return Ok("/".into());
    }
    let folder = paths.tools.join("debian").join(name);
    paths::make_once(&folder, &packages.join(" "), || unpack(&paths.tools.join("apt"), packages, &folder))?;
    Ok(folder)
}

/// The way to start `name` from packages provided at `prefix`. Unpacked, it gets a launcher that sets its library
/// path, runs the shell lines `prelude`, and becomes the file `binary`.
pub fn program(prefix: &Path, name: &str, binary: &str, prelude: &str) -> Result<PathBuf> {
    if prefix == Path::new("/") {
        return Ok(Path::new("/usr/bin").join(name));
    }
    let launcher = prefix.join("usr/bin").join(format!("{name}-launcher"));
    // Python finds its virtual environment by the name it was started under, hence `exec -a`.
    let script = format!(
        r#"#!/bin/bash
prefix=$(dirname "$(readlink -f "$0")")/../..
for folder in "$prefix"/{{,usr/}}lib/*-linux-*{{,/pulseaudio}}; do
  export LD_LIBRARY_PATH=$folder${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}
done
{prelude}
exec -a "$0" "$prefix/{binary}" "$@"
"#
    );
    fs::write(&launcher, script)?;
    Command::new("chmod").arg("+x").arg(&launcher).read()?;
    Ok(launcher)
}

/// The folders under `prefix` that can hold shared libraries.
pub fn library_folders(prefix: &Path) -> Vec<PathBuf> {
    let parents = ["usr/lib", "lib"].into_iter().filter_map(|parent| fs::read_dir(prefix.join(parent)).ok());
    let folders = parents.flatten().flatten().filter(|entry| entry.file_name().to_string_lossy().contains("-linux-"));
    folders.map(|entry| entry.path()).collect()
}

/// The major version of the package that `install` would choose. Needs root.
pub fn offered_major_version(package: &str) -> Result<Option<u32>> {
    update(apt_get())?;
    let record = Command::new("apt-cache").args(["show", "--no-all-versions", package]).read()?;
    let version = record.lines().find_map(|line| line.strip_prefix("Version: "));
    Ok(version.and_then(|version| version.split('.').next()?.parse().ok()))
}

/// Installs `packages` for the whole system. Needs root.
pub fn install(packages: &[&str]) -> Result<()> {
    update(apt_get())?;
    apt_get().args(["install", "--no-install-recommends"]).args(packages).prepare()
}

fn apt_get() -> Command {
    let mut command = Command::new("apt-get");
    command.args(["-qq", "--yes"]).env("DEBIAN_FRONTEND", "noninteractive");
    command
}

fn update(mut apt_get: Command) -> Result<()> {
    apt_get.arg("update").prepare()
}

/// Gives apt lists and a cache of its own in `scratch`. It still reads the system's record of what is installed, so it
/// fetches `packages` and just those dependencies that the system lacks.
fn unpack(scratch: &Path, packages: &[&str], folder: &Path) -> Result<()> {
    let archives = scratch.join("archives");
    paths::clear(scratch)?;
    fs::create_dir_all(scratch.join("lists/partial"))?;
    fs::create_dir_all(archives.join("partial"))?;
    let private_apt_get = || {
        let mut command = apt_get();
        command.arg(format!("-oDir::State::lists={}", scratch.join("lists").display()));
        command.arg(format!("-oDir::Cache={}", scratch.display())).arg("-oDebug::NoLocking=1");
        command
    };
    update(private_apt_get())?;
    let download = ["install", "--download-only", "--reinstall", "--no-install-recommends"];
    private_apt_get().args(download).args(packages).prepare()?;
    for entry in fs::read_dir(&archives)? {
        let archive = entry?.path();
        if archive.extension().is_some_and(|extension| extension == "deb") {
            Command::new("dpkg").arg("-x").arg(&archive).arg(folder).read()?;
        }
    }
    paths::remove(scratch)
}
