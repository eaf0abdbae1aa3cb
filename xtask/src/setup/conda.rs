//! Environments from conda-forge, for machines that have micromamba.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::paths::{self, Paths};
use crate::process::{Run, which};

/// A folder of packages among the tools.
pub struct Environment {
    /// The folder's name.
    pub name: &'static str,
    /// What to install, as micromamba takes it.
    pub packages: &'static [&'static str],
    /// A path inside the folder that shows the packages to be there.
    pub proof: &'static str,
}

/// llama.cpp, with a software driver that the tests can share.
pub const PEER: Environment =
    Environment { name: "peer", packages: &["llama.cpp=9222", "mesa-lavapipe"], proof: "bin/llama-bench" };

impl Environment {
    /// The folder, if it is installed already.
    pub fn existing(&self, paths: &Paths) -> Option<PathBuf> {
        Some(paths.tools.join(self.name)).filter(|folder| folder.join(self.proof).exists())
    }

    /// The folder, installed now if need be, or `None` if that would need micromamba and there is none.
    pub fn get(&self, paths: &Paths) -> Result<Option<PathBuf>> {
        if let Some(folder) = self.existing(paths) {
            return Ok(Some(folder));
        }
        let Some(micromamba) = which("micromamba") else { return Ok(None) };
        let folder = paths.tools.join(self.name);
        paths::remove(&folder)?;
        let created = Command::new(micromamba)
            .args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"])
            .arg(&folder)
            .args(self.packages)
            .prepare();
        if created.is_err() {
            paths::remove(&folder)?;
        }
        created.map(|()| Some(folder))
    }
}
