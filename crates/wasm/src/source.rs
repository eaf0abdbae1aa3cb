//! The browser's source of checkpoint files: the store in `web/src/store`, which fetches them and keeps them.

use std::rc::Rc;

use js_sys::{JSON, Promise, Reflect, Uint8Array};
use ocellus::{BoxFuture, CheckpointError, Source, View};
use serde_json::json;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, future_to_promise};

use crate::convert::coded;

// Offsets cross as `f64`, which is exact up to 8 PiB.
#[wasm_bindgen]
extern "C" {
    /// A `Source` of `web/src/store/source.ts`. What its `storeView` gives has only `read` and `keep`.
    pub type Files;

    #[wasm_bindgen(method, getter)]
    fn name(this: &Files) -> String;

    #[wasm_bindgen(method)]
    fn size(this: &Files, file: &str) -> Promise;

    #[wasm_bindgen(method)]
    fn read(this: &Files, file: &str, offset: f64, length: f64) -> Promise;

    #[wasm_bindgen(method)]
    fn keep(this: &Files, file: &str, offset: f64, length: f64) -> Promise;

    #[wasm_bindgen(method, js_name = storeView)]
    fn store_view(this: &Files, view: &JsValue, compute: &JsValue) -> Files;
}

/// The codes of the store's errors, and of a view's, which pass through the store. Any other is "io".
const CODES: [&str; 10] = [
    "access_denied",
    "changed",
    "invalid_checkpoint",
    "missing_file",
    "model_not_found",
    "network",
    "not_a_number",
    "not_cached",
    "out_of_range",
    "rate_limited",
];

async fn settled(promise: Promise) -> Result<JsValue, CheckpointError> {
    JsFuture::from(promise).await.map_err(|error| {
        let field = |name: &str| Reflect::get(&error, &JsValue::from_str(name)).ok().and_then(|text| text.as_string());
        let code = field("code").and_then(|given| CODES.into_iter().find(|code| *code == given.as_str()));
        let message = field("message").unwrap_or_else(|| "the browser's store failed; load the model again".into());
        CheckpointError::Reported { code: code.unwrap_or("io"), message }
    })
}

async fn read_range(files: &Files, file: &str, offset: u64, length: usize) -> Result<Vec<u8>, CheckpointError> {
    let bytes = settled(files.read(file, offset as f64, length as f64)).await?;
    Ok(bytes.unchecked_into::<Uint8Array>().to_vec())
}

async fn keep_range(files: &Files, file: &str, offset: u64, length: usize) -> Result<(), CheckpointError> {
    settled(files.keep(file, offset as f64, length as f64)).await.map(drop)
}

pub struct StoreSource(pub Files);

impl Source for StoreSource {
    fn name(&self) -> String {
        self.0.name()
    }

    fn size<'a>(&'a self, file: &'a str) -> BoxFuture<'a, Result<Option<u64>, CheckpointError>> {
        Box::pin(async move { settled(self.0.size(file)).await.map(|size| size.as_f64().map(|size| size as u64)) })
    }

    fn read<'a>(&'a self, file: &'a str, offset: u64, len: usize) -> BoxFuture<'a, Result<Vec<u8>, CheckpointError>> {
        Box::pin(read_range(&self.0, file, offset, len))
    }

    fn keep<'a>(&'a self, file: &'a str, offset: u64, len: usize) -> BoxFuture<'a, Result<(), CheckpointError>> {
        Box::pin(keep_range(&self.0, file, offset, len))
    }

    fn store_view(&self, view: View) -> Box<dyn Source> {
        let description = json!({"key": view.key, "file": view.file, "batches": view.batches}).to_string();
        let Ok(description) = JSON::parse(&description) else { return view.source };
        let view: Rc<dyn Source> = Rc::from(view.source);
        let shared = Rc::clone(&view);
        let compute = Compute::new(move |file: String, offset: f64, length: f64| {
            let view = Rc::clone(&shared);
            future_to_promise(async move {
                match view.read(&file, offset as u64, length as usize).await {
                    Ok(bytes) => Ok(JsValue::from(Uint8Array::from(bytes.as_slice()))),
                    Err(error) => Err(coded(error.code(), &error.to_string())),
                }
            })
        });
        let stored = self.0.store_view(&description, compute.as_ref());
        Box::new(StoredView { view, stored, _compute: compute })
    }
}

/// Takes a file, an offset and a length, and resolves to those bytes of a view.
type Compute = Closure<dyn Fn(String, f64, f64) -> Promise>;

/// A view whose tensors are read through the store, which asks the view for those that it lacks.
struct StoredView {
    view: Rc<dyn Source>,
    stored: Files,
    /// The store can call it for as long as it is here.
    _compute: Compute,
}

fn has_tensors(file: &str) -> bool {
    file.ends_with(".safetensors")
}

impl Source for StoredView {
    fn name(&self) -> String {
        self.view.name()
    }

    fn size<'a>(&'a self, file: &'a str) -> BoxFuture<'a, Result<Option<u64>, CheckpointError>> {
        self.view.size(file)
    }

    fn read<'a>(&'a self, file: &'a str, offset: u64, len: usize) -> BoxFuture<'a, Result<Vec<u8>, CheckpointError>> {
        if !has_tensors(file) {
            return self.view.read(file, offset, len);
        }
        Box::pin(read_range(&self.stored, file, offset, len))
    }

    fn keep<'a>(&'a self, file: &'a str, offset: u64, len: usize) -> BoxFuture<'a, Result<(), CheckpointError>> {
        Box::pin(keep_range(&self.stored, file, offset, len))
    }
}
