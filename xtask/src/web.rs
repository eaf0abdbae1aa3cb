//! Builds the npm package into `web/dist/ocellus` and the demo page around it. Any static host can serve `web/dist`.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result};
use wasm_bindgen_cli_support::Bindgen;

use crate::paths::{self, Paths};
use crate::process::Run;
use crate::server::{Server, Site};
use crate::setup::{Node, WasmToolchain};
use crate::{WASM_PRODUCT, shrink};

const DIST: &str = "web/dist";
const PACKAGE: &str = "web/dist/ocellus";
const BINDINGS: &str = "web/dist/ocellus/wasm";

/// Cargo's profile for a small module.
const PROFILE: &str = "web";

/// Builds the page and, given a port, serves it until interrupted.
pub fn run(paths: &Paths, port: Option<u16>) -> Result<()> {
    // Listening first reports a busy port before the long build instead of after it.
    let server = port.map(|port| Server::listen(port, site())).transpose()?;
    build(paths, &Node::with_packages(paths)?)?;
    if let Some(server) = server {
        eprintln!("Open {} in a browser with WebGPU. Ctrl-C stops the server.", server.url());
        server.serve();
    }
    Ok(())
}

/// The built page, and models from the hub.
pub fn site() -> Site {
    Site::new(DIST)
}

/// Builds everything in `web/dist`.
pub fn build(paths: &Paths, node: &Node) -> Result<()> {
    build_module(paths)?;
    // What an earlier build left would be packed and served.
    remove_all_but(DIST, PACKAGE)?;
    remove_all_but(PACKAGE, BINDINGS)?;
    node.script("build")?.prepare()?;
    node.script("build:demo")?.prepare()
}

fn remove_all_but(folder: &str, kept: &str) -> Result<()> {
    for entry in fs::read_dir(folder).with_context(|| format!("cannot read {folder}"))? {
        match entry?.path() {
            path if path == Path::new(kept) => {}
            path if path.is_dir() => paths::remove(&path)?,
            path => fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?,
        }
    }
    Ok(())
}

/// Builds the wasm module with its JavaScript bindings and their types, which the worker is checked against.
pub fn build_module(paths: &Paths) -> Result<()> {
    let toolchain = WasmToolchain::get(paths)?;
    toolchain.cargo(paths, "build")?.args(["--profile", PROFILE]).args(WASM_PRODUCT).run()?;
    let module = toolchain.output_folder(paths, PROFILE).join("ocellus_wasm.wasm");
    let folder = Path::new(BINDINGS);
    // Unoptimised, wasm-bindgen is slow on a module of this size, so it runs only when the module or xtask is new.
    let modified = |file: &Path| fs::metadata(file)?.modified();
    let module_time = modified(&module).with_context(|| format!("cannot read {}", module.display()))?;
    let recipe = format!("{module_time:?} {:?}", modified(&env::current_exe()?)?);
    paths::make_once(folder, &recipe, || {
        eprintln!("Writing the bindings to {}", folder.display());
        let mut output = Bindgen::new()
            .input_path(&module)
            .out_name("ocellus")
            .web(true)?
            .typescript(true)
            .omit_default_module_path(false)
            .keep_debug(false)
            .remove_producers_section(true)
            .generate_output()?;
        shrink::prune(output.wasm_mut())?;
        output.emit(folder)?;
        let file = folder.join("ocellus_bg.wasm");
        Ok(fs::write(&file, shrink::reorder(&fs::read(&file)?)?)?)
    })
}
