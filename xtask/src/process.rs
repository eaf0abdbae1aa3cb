//! Finding and running other programs.

use std::env;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::paths::Paths;

/// Ways to run a command that turn its failure into an error naming it.
pub trait Run {
    /// Shows the command and runs it.
    fn run(&mut self) -> Result<()>;

    /// Like `run`, with all output on standard error, so that preparing a job never mixes with the job's result.
    fn prepare(&mut self) -> Result<()>;

    /// Runs the command quietly and returns its standard output.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let line = describe(self);
        eprintln!("$ {line}");
        let status = self.status().with_context(|| format!("cannot start `{line}`"))?;
        ensure!(status.success(), "`{line}` failed ({status})");
        Ok(())
    }

    fn prepare(&mut self) -> Result<()> {
        self.stdout(io::stderr()).run()
    }

    fn read(&mut self) -> Result<String> {
        let line = describe(self);
        let output = self.stdin(Stdio::null()).output().with_context(|| format!("cannot start `{line}`"))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`{line}` failed ({})\n{}", output.status, complaint.trim_end());
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    let words: Vec<_> = [program].into_iter().chain(command.get_args()).map(|word| word.to_string_lossy()).collect();
    words.join(" ")
}

/// The first program called `name` on `PATH`.
pub fn which(name: &str) -> Option<PathBuf> {
    let file = format!("{name}{}", env::consts::EXE_SUFFIX);
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(&file)).find(|path| path.is_file())
}

/// The value of the search path `variable` with `folders` put first.
pub fn prepended(variable: &str, folders: impl IntoIterator<Item = PathBuf>) -> Result<OsString> {
    let current = env::var_os(variable).unwrap_or_default();
    // An empty entry would mean the working folder.
    let rest = env::split_paths(&current).filter(|folder| !folder.as_os_str().is_empty());
    env::join_paths(folders.into_iter().chain(rest)).with_context(|| format!("cannot extend {variable}"))
}

/// The cargo that started xtask.
pub fn cargo(paths: &Paths) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    forget_xtask_package(&mut command).env("CARGO_TARGET_DIR", &paths.target);
    command
}

/// Removes the variables with which `cargo run` describes xtask. Some build scripts watch them, so builds would
/// otherwise be repeated whenever one alternates between xtask and plain cargo.
pub fn forget_xtask_package(command: &mut Command) -> &mut Command {
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            command.env_remove(name);
        }
    }
    command
}
