//! Checks formatting, lints and types in every language of the repository.

use anyhow::{Result, ensure};

use crate::paths::Paths;
use crate::process::{Run, cargo};
use crate::setup::{Node, Venv, WasmToolchain};
use crate::{PRODUCT, WASM_PRODUCT, web};

const DENY_WARNINGS: [&str; 3] = ["--", "-D", "warnings"];

/// Runs every check, the quick ones first, and lists all that failed.
pub fn run(paths: &Paths) -> Result<()> {
    let python = Venv::get(paths, "lint-venv", include_str!("../lint-requirements.txt"))?;
    let node = Node::with_packages(paths)?;
    let wasm = WasmToolchain::get(paths)?;
    let outcomes = [
        cargo(paths).args(["fmt", "--all", "--check"]).run(),
        python.command("ruff").arg("check").run(),
        python.command("ruff").args(["format", "--check"]).run(),
        python.command("mypy").run(),
        node.script("lint")?.run(),
        cargo(paths).args(["clippy", "--package", "xtask", "--all-targets"]).args(DENY_WARNINGS).run(),
        // The optimised profile shares its compiled macros and build scripts with the tests.
        cargo(paths).arg("clippy").args(PRODUCT).arg("--all-targets").args(DENY_WARNINGS).run(),
        wasm.cargo(paths, "clippy")?.arg("--release").args(WASM_PRODUCT).args(DENY_WARNINGS).run(),
        web::build_module(paths).and_then(|()| node.script("typecheck")?.run()),
    ];
    let failures: Vec<_> = outcomes.into_iter().filter_map(Result::err).map(|error| format!("\n  {error:#}")).collect();
    ensure!(failures.is_empty(), "some checks failed:{}", failures.concat());
    Ok(())
}
