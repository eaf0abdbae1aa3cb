//! Ocellus for the browser: the wasm-bindgen surface over the `ocellus` crate.

#![cfg(target_family = "wasm")]

mod convert;
mod counter;
mod model;
mod source;

use std::sync::atomic::{AtomicU32, Ordering};

use js_sys::Function;
use ocellus::DeviceChoice;
use serde_json::json;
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

/// Checks every kernel against its definition on this browser's GPU, and times the products. `onProgress` gets
/// `{ done, total }`.
#[wasm_bindgen(js_name = selfTest)]
pub async fn self_test(#[wasm_bindgen(js_name = onProgress)] on_progress: Function) -> Result<JsValue, JsValue> {
    let report = |done, total| convert::notify(&on_progress, &json!({"done": done, "total": total}));
    convert::to_js(&ocellus::self_test(DeviceChoice::Auto, report).await.map_err(convert::error)?)
}
