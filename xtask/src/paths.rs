//! Where build output and installed tools go. Every other path is relative to the workspace root.

use std::path::{self, Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

/// Absolute folders, so that no job depends on where it was started.
pub struct Paths {
    /// Cargo's target folder.
    pub target: PathBuf,
    /// Installed tools. They live outside the checkout, so that every clone shares them.
    pub tools: PathBuf,
}

impl Paths {
    /// Reads the folders from the environment and makes the workspace root the working folder.
    pub fn from_env() -> Result<Self> {
        // Clones that share a target folder can share this binary, so the path at compile time may be another's.
        let manifest = folder_from("CARGO_MANIFEST_DIR")?.unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into());
        let root = manifest.parent().context("xtask must be inside the workspace")?;
        let target = folder_from("CARGO_TARGET_DIR")?.unwrap_or_else(|| root.join("target"));
        let tools = match folder_from("OCELLUS_TOOLS")? {
            Some(tools) => tools,
            None => env::home_dir().context("no home folder: set OCELLUS_TOOLS")?.join(".cache/ocellus-dev"),
        };
        env::set_current_dir(root).with_context(|| format!("cannot enter {}", root.display()))?;
        Ok(Self { target, tools })
    }
}

fn folder_from(variable: &str) -> Result<Option<PathBuf>> {
    Ok(env::var_os(variable).filter(|value| !value.is_empty()).map(path::absolute).transpose()?)
}

/// The entry of `folder` whose name starts with `start`, for files that are named after a version or architecture.
pub fn find(folder: &Path, start: &str) -> Result<PathBuf> {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let entry = entries.find(|entry| entry.file_name().to_string_lossy().starts_with(start));
    Ok(entry.with_context(|| format!("no {start}* in {}", folder.display()))?.path())
}

/// Leaves `folder` existing and empty.
pub fn clear(folder: &Path) -> Result<()> {
    remove(folder)?;
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
}

/// Removes `folder` if it exists.
pub fn remove(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder).with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    Ok(())
}

/// Runs `make` unless `folder` was completed from the same `recipe`. The stamp is written last, so an interrupted
/// attempt is repeated.
pub fn make_once(folder: &Path, recipe: &str, make: impl FnOnce() -> Result<()>) -> Result<()> {
    let stamp = folder.join(".xtask-stamp");
    if fs::read_to_string(&stamp).is_ok_and(|made_from| made_from == recipe) {
        return Ok(());
    }
    clear(folder)?;
    make()?;
    fs::write(&stamp, recipe).with_context(|| format!("cannot write {}", stamp.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_made_again_after_a_failure_or_a_new_recipe() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("tool");
        let ran = |recipe, succeed: bool| {
            let mut ran = false;
            let result = make_once(&folder, recipe, || {
                ran = true;
                succeed.then_some(()).context("interrupted")
            });
            assert_eq!(result.is_err(), ran && !succeed);
            ran
        };
        assert!(ran("one", false));
        assert!(ran("one", true));
        assert!(!ran("one", true));
        assert!(ran("two", true));
    }
}
