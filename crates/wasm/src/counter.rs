//! The worker's count of its calls to WebGPU.

use ocellus::{ApiCalls, CallCounter};
use wasm_bindgen::prelude::*;

use crate::convert::from_js;

#[wasm_bindgen]
extern "C" {
    /// `GpuCounter` of `web/src/gpu-counter.ts`.
    #[wasm_bindgen(typescript_type = "{ start(): void; stop(): object }")]
    pub type GpuCounter;

    #[wasm_bindgen(method, js_name = start)]
    fn watch(this: &GpuCounter);

    #[wasm_bindgen(method, js_name = stop)]
    fn counts(this: &GpuCounter) -> JsValue;
}

impl CallCounter for GpuCounter {
    fn start(&self) {
        self.watch();
    }

    fn stop(&self) -> ApiCalls {
        from_js(&self.counts(), "internal", "the counts are invalid").expect("the counter gives every count")
    }
}
