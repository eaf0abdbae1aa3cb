//! Runs the tests: native first, since they fail sooner and say more.

use std::thread;

use anyhow::Result;

use crate::paths::Paths;
use crate::process::{Run, cargo, forget_xtask_package};
use crate::server::Server;
use crate::setup::{self, Ffmpeg, Node, Vulkan};
use crate::{PRODUCT, web};

/// Runs every test or, given a pattern, only the browser tests that match it. `full` adds the slow ones.
pub fn run(paths: &Paths, full: bool, browser_only: Option<&str>) -> Result<()> {
    if browser_only.is_none() {
        // A missing tool is better reported now than after the native build.
        setup::run(paths)?;
        native(paths, full)?;
    }
    browser(paths, full, browser_only.unwrap_or_default())
}

fn native(paths: &Paths, full: bool) -> Result<()> {
    let mut product = cargo(paths);
    product
        .arg("test")
        .args(PRODUCT)
        .envs(Vulkan::get(paths)?.variables)
        .env("PATH", Ffmpeg::get(paths)?.search_path()?);
    if full {
        product.args(["--", "--include-ignored", "--nocapture"]);
    }
    product.run()?;
    cargo(paths).args(["test", "--package", "xtask"]).run()
}

fn browser(paths: &Paths, full: bool, pattern: &str) -> Result<()> {
    let (node, chromium) = (Node::with_packages(paths)?, setup::chromium(paths)?);
    web::build(paths, &node)?;
    let site = web::site().with_folder("tests/fixtures").with_folder("examples").with_folder("web/tests/tab");
    let server = Server::listen(0, site)?;
    let url = server.url();
    thread::spawn(move || server.serve());
    forget_xtask_package(&mut node.script("test")?)
        // The install from a git URL builds the package again.
        .env("CARGO_TARGET_DIR", &paths.target)
        .env("CHROMIUM", std::path::absolute(chromium)?)
        .env("OCELLUS_TEST_URL", url)
        .env("OCELLUS_TEST_PATTERN", pattern)
        .env("OCELLUS_TEST_FULL", if full { "1" } else { "" })
        .run()
}
