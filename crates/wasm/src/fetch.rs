//! The browser's source of checkpoint files: `fetch`, by byte range.

use std::cell::RefCell;

use js_sys::{Promise, Uint8Array};
use ocellus::{BoxFuture, CheckpointError, Source, is_hub_id, split_revision};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Headers, RequestInit, Response};

use crate::kept::{Bytes, Kept};

#[wasm_bindgen]
extern "C" {
    /// The global one, which pages and workers both have.
    #[wasm_bindgen(js_name = fetch)]
    fn global_fetch(url: &str, init: &RequestInit) -> Promise;
}

/// A load makes many requests, and one that fails should not undo the rest.
const ATTEMPTS: usize = 3;

pub struct FetchSource {
    model: String,
    /// The folder's URL, with no slash at the end.
    folder: String,
    /// The text file that was fetched to learn its size, until it is read.
    text: RefCell<Option<(String, Uint8Array)>>,
    kept: Kept,
}

impl FetchSource {
    pub fn new(model: &str) -> Result<Self, CheckpointError> {
        let (id, revision) = split_revision(model);
        let folder = if model.starts_with("http://") || model.starts_with("https://") {
            model.trim_end_matches('/').to_owned()
        } else if is_hub_id(id) {
            format!("https://huggingface.co/{id}/resolve/{}", encode(revision.unwrap_or("main")))
        } else {
            let remedy = "give a hub id of the form owner/name, or the absolute URL of a folder";
            return Err(CheckpointError::InvalidName { what: "model", value: model.into(), remedy });
        };
        Ok(Self { model: model.into(), folder, text: RefCell::default(), kept: Kept::default() })
    }

    fn url(&self, file: &str) -> String {
        format!("{}/{}", self.folder, file.split('/').map(encode).collect::<Vec<_>>().join("/"))
    }

    /// Returns `None` if the server has no such file.
    async fn request(
        &self,
        url: &str,
        method: &str,
        range: Option<String>,
    ) -> Result<Option<Response>, CheckpointError> {
        let sent = async {
            let (init, headers) = (RequestInit::new(), Headers::new()?);
            if let Some(range) = range {
                headers.set("Range", &range)?;
            }
            init.set_method(method);
            init.set_headers(&headers);
            JsFuture::from(global_fetch(url, &init)).await
        };
        let response: Response = sent.await.map_err(|error| thrown(url, &error))?.unchecked_into();
        match response.status() {
            200 | 206 => Ok(Some(response)),
            404 => Ok(None),
            // Object stores answer so for a missing file. One that hides the whole folder fails at config.json.
            403 if !is_hub_id(&self.model) && !url.ends_with("/config.json") => Ok(None),
            401 | 403 => Err(CheckpointError::Denied { model: self.model.clone() }),
            429 => Err(CheckpointError::RateLimited { model: self.model.clone() }),
            status => Err(network(url, format!("the server answered {status}"))),
        }
    }

    async fn size_of(&self, file: &str) -> Result<Option<u64>, CheckpointError> {
        let url = self.url(file);
        // A server may compress text, and then its length is not the file's.
        let is_text = !file.ends_with(".safetensors");
        let Some(response) = self.request(&url, if is_text { "GET" } else { "HEAD" }, None).await? else {
            return if file == "config.json" {
                Err(CheckpointError::ModelNotFound { model: self.model.clone() })
            } else {
                Ok(None)
            };
        };
        if is_text {
            let body = body(&url, &response).await?;
            let size = body.length().into();
            self.text.replace(Some((file.into(), body)));
            return Ok(Some(size));
        }
        let length = response.headers().get("Content-Length").ok().flatten().and_then(|length| length.parse().ok());
        length.map(Some).ok_or_else(|| network(&url, "the server does not say how long it is"))
    }

    async fn read_once(&self, file: &str, offset: u64, length: usize) -> Result<Vec<u8>, CheckpointError> {
        let (url, end) = (self.url(file), offset + length as u64);
        let kept = self.text.take().filter(|(name, body)| name == file && end <= body.length().into());
        if let Some((_, body)) = kept {
            return Ok(body.subarray(offset as u32, end as u32).to_vec());
        }
        let lost = |_| network(&url, "the browser has lost its copy of it; load the model again");
        if let Some(bytes) = self.kept.read(file, offset, length).await.map_err(lost)? {
            return Ok(bytes);
        }
        let body = body(&url, &self.range(&url, offset, length).await?).await?;
        check_length(&url, body.length().into(), length).map(|()| body.to_vec())
    }

    async fn keep_once(&self, file: &str, offset: u64, length: usize) -> Result<(), CheckpointError> {
        let url = self.url(file);
        let response = self.range(&url, offset, length).await?;
        let bytes = match async { JsFuture::from(response.blob()?).await }.await {
            Ok(blob) => Bytes::Stored(blob.unchecked_into()),
            Err(_) => Bytes::InMemory(body(&url, &self.range(&url, offset, length).await?).await?),
        };
        check_length(&url, bytes.len(), length).map(|()| self.kept.insert(file, offset, bytes))
    }

    async fn range(&self, url: &str, offset: u64, length: usize) -> Result<Response, CheckpointError> {
        match self.request(url, "GET", Some(format!("bytes={offset}-{}", offset + length as u64 - 1))).await? {
            Some(response) if response.status() == 206 => Ok(response),
            Some(_) => Err(network(url, "the server ignores Range requests, which loading needs")),
            None => Err(network(url, "it is no longer there")),
        }
    }
}

fn check_length(url: &str, sent: u64, wanted: usize) -> Result<(), CheckpointError> {
    if sent == wanted as u64 { Ok(()) } else { Err(network(url, format!("the server sent {sent} bytes of {wanted}"))) }
}

impl Source for FetchSource {
    fn name(&self) -> String {
        self.model.clone()
    }

    fn size<'a>(&'a self, file: &'a str) -> BoxFuture<'a, Result<Option<u64>, CheckpointError>> {
        Box::pin(retried(|| self.size_of(file)))
    }

    fn read<'a>(
        &'a self,
        file: &'a str,
        offset: u64,
        length: usize,
    ) -> BoxFuture<'a, Result<Vec<u8>, CheckpointError>> {
        Box::pin(retried(move || self.read_once(file, offset, length)))
    }

    fn keep<'a>(&'a self, file: &'a str, offset: u64, length: usize) -> BoxFuture<'a, Result<(), CheckpointError>> {
        Box::pin(retried(move || self.keep_once(file, offset, length)))
    }
}

async fn retried<T, F: Future<Output = Result<T, CheckpointError>>>(
    attempt: impl Fn() -> F,
) -> Result<T, CheckpointError> {
    for _ in 1..ATTEMPTS {
        match attempt().await {
            Err(CheckpointError::Network { .. }) => {}
            outcome => return outcome,
        }
    }
    attempt().await
}

async fn body(url: &str, response: &Response) -> Result<Uint8Array, CheckpointError> {
    let buffer = async { JsFuture::from(response.array_buffer()?).await };
    Ok(Uint8Array::new(&buffer.await.map_err(|error| thrown(url, &error))?))
}

fn encode(segment: &str) -> String {
    js_sys::encode_uri_component(segment).into()
}

fn network(url: &str, cause: impl Into<String>) -> CheckpointError {
    CheckpointError::Network { url: url.into(), cause: cause.into() }
}

/// A browser does not say whether the network or the cross-origin rules stopped a request.
fn thrown(url: &str, error: &JsValue) -> CheckpointError {
    let message = error
        .dyn_ref::<js_sys::Error>()
        .map_or_else(|| "the request failed".into(), |error| String::from(error.message()));
    network(url, format!("{message} (the server must allow this origin)"))
}
