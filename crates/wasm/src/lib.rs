//! Ocellus for the browser: the wasm-bindgen surface over the `ocellus` crate.

#![cfg(target_family = "wasm")]

mod convert;
mod model;
mod source;

use std::sync::atomic::{AtomicU32, Ordering};

use ocellus_shaders::{Device, DeviceChoice};
use serde_json::{Value, json};
use wasm_bindgen::prelude::*;

unsafe extern "C" {
    fn __wasm_call_ctors();
}

/// cubecl registers static constructors. Unless the module calls them itself, the linker has every exported function
/// call them again, which makes each call some two hundred times slower.
#[wasm_bindgen(start)]
fn start() {
    // SAFETY: wasm-bindgen calls `start` once, before anything else.
    unsafe { __wasm_call_ctors() };
    std::panic::set_hook(Box::new(|panic| web_sys::console::error_1(&panic.to_string().into())));
}

static CONSTRUCTOR_RUNS: AtomicU32 = AtomicU32::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static COUNT_CONSTRUCTOR_RUN: extern "C" fn() = {
    extern "C" fn count() {
        CONSTRUCTOR_RUNS.fetch_add(1, Ordering::Relaxed);
    }
    count
};

/// How often the module's static constructors have run. Anything but 1 is a fault.
#[wasm_bindgen(js_name = constructorRuns)]
pub fn constructor_runs() -> u32 {
    CONSTRUCTOR_RUNS.load(Ordering::Relaxed)
}

/// Checks every kernel against its definition on this browser's GPU, and resolves to `[{ name, failure }]`.
#[wasm_bindgen(js_name = checkKernels)]
pub async fn check_kernels() -> Result<JsValue, JsValue> {
    let device = Device::open(DeviceChoice::Auto).await.map_err(convert::error)?;
    let checks = ocellus_shaders::checks::check_kernels(&device).await;
    convert::to_js(
        &checks.into_iter().map(|check| json!({"name": check.name, "failure": check.failure})).collect::<Value>(),
    )
}
