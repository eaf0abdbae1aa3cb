//! Python environments among the tools.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::debian;
use crate::paths::{self, Paths};
use crate::process::{Run, which};

/// A virtual environment with its packages installed.
pub struct Venv {
    folder: PathBuf,
}

impl Venv {
    /// The environment `name`, made again whenever `requirements` changes. That is the text of a requirements file.
    pub fn get(paths: &Paths, name: &str, requirements: &str) -> Result<Self> {
        let venv = Self { folder: paths.tools.join(name) };
        paths::make_once(&venv.folder, requirements, || {
            venv.create(paths)?;
            let list = venv.folder.join("requirements.txt");
            fs::write(&list, requirements)?;
            venv.install(paths, &[list])
        })?;
        Ok(venv)
    }

    /// The one with OpenAI's client. `tests/e2e/openai_client.rs` finds it by this name.
    pub fn with_openai(paths: &Paths) -> Result<Self> {
        Self::get(paths, "openai-venv", include_str!("../../../tests/e2e/requirements.txt"))
    }

    /// The one that all peers share, so that torch is installed once. It gains whatever it lacks of the requirements
    /// `files`, which are paths from the workspace root.
    pub fn for_peers(paths: &Paths, files: &[&str]) -> Result<Self> {
        let venv = Self { folder: paths.tools.join("peers-venv") };
        paths::make_once(&venv.folder, "", || venv.create(paths))?;
        venv.install(paths, files)?;
        Ok(venv)
    }

    /// The folder of its programs.
    pub fn bin(&self) -> PathBuf {
        self.folder.join(if cfg!(windows) { "Scripts" } else { "bin" })
    }

    /// One of its programs.
    pub fn command(&self, program: &str) -> Command {
        Command::new(self.bin().join(program))
    }

    fn create(&self, paths: &Paths) -> Result<()> {
        let (python, pip_wheel) = interpreter(paths)?;
        let without_pip = pip_wheel.map(|_| "--without-pip");
        Command::new(python).args(["-m", "venv"]).args(without_pip).arg(&self.folder).prepare()
    }

    fn install(&self, paths: &Paths, files: &[impl AsRef<OsStr>]) -> Result<()> {
        let mut pip = self.command("python");
        match interpreter(paths)? {
            (_, Some(wheel)) => pip.arg(wheel.join("pip")),
            (_, None) => pip.args(["-m", "pip"]),
        };
        // Python compiles a module when it is first imported, and most of torch's never are.
        pip.args(["install", "--quiet", "--no-compile"]);
        for file in files {
            pip.arg("--requirement").arg(file);
        }
        pip.prepare()
    }
}

/// A Python, and pip's wheel if it cannot install pip by itself.
fn interpreter(paths: &Paths) -> Result<(PathBuf, Option<PathBuf>)> {
    match which("python3").or_else(|| which("python")).filter(|python| has_pip(python)) {
        Some(python) => Ok((python, None)),
        None => debian_python(paths).map(|(python, wheel)| (python, Some(wheel))),
    }
}

fn has_pip(python: &Path) -> bool {
    Command::new(python).args(["-c", "import ensurepip, venv"]).read().is_ok()
}

/// An interpreter, and pip's wheel to run in place of the `ensurepip` that Debian packages apart.
fn debian_python(paths: &Paths) -> Result<(PathBuf, PathBuf)> {
    ensure!(debian::is_present(), "install Python 3.11 or later, with its venv and ensurepip modules");
    let python = match which("python3") {
        Some(python) => python,
        None => debian::program(&debian::provide(paths, "python", &["python3"])?, "python3", "usr/bin/python3", "")?,
    };
    let wheels = debian::provide(paths, "pip", &["python3-pip-whl"])?.join("usr/share/python-wheels");
    Ok((python, paths::find(&wheels, "pip-")?))
}
