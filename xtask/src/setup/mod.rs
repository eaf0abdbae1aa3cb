//! Finds each tool, or installs it. What the system already has comes first, and every step is safe to repeat.

mod chromium;
pub mod conda;
mod debian;
mod ffmpeg;
mod node;
mod python;
pub mod vulkan;
mod wasm;

use anyhow::Result;

pub use self::chromium::chromium;
pub use self::ffmpeg::Ffmpeg;
pub use self::node::Node;
pub use self::python::Venv;
pub use self::vulkan::Vulkan;
pub use self::wasm::WasmToolchain;
use crate::paths::Paths;

/// Gets everything that the tests need and says what was chosen. One missing tool does not hide the next.
pub fn run(paths: &Paths) -> Result<()> {
    let found = [
        ("wasm target", WasmToolchain::get(paths).map(|toolchain| toolchain.to_string())),
        ("Vulkan", Vulkan::get(paths).map(|vulkan| vulkan.to_string())),
        ("ffmpeg", Ffmpeg::get(paths).map(|ffmpeg| ffmpeg.to_string())),
        ("Chromium", chromium(paths).map(|program| program.display().to_string())),
        ("Node", Node::with_packages(paths).map(|node| node.to_string())),
        ("openai", Venv::with_openai(paths).map(|venv| venv.bin().display().to_string())),
    ];
    for (tool, outcome) in &found {
        match outcome {
            Ok(choice) => eprintln!("{tool:>11}: {choice}"),
            Err(error) => eprintln!("{tool:>11}: MISSING: {error:#}"),
        }
    }
    anyhow::ensure!(found.iter().all(|(_, outcome)| outcome.is_ok()), "set-up is incomplete: see MISSING above");
    Ok(())
}
