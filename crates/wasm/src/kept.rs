//! Ranges of a checkpoint that are held outside the wasm heap, to be read after loading without the network.

use std::cell::RefCell;
use std::collections::BTreeMap;

use js_sys::Uint8Array;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::Blob;

#[derive(Clone)]
pub enum Bytes {
    /// The browser moves these to its disk when they are many.
    Stored(Blob),
    /// For a browser that has no room for another blob.
    InMemory(Uint8Array),
}

impl Bytes {
    pub fn len(&self) -> u64 {
        match self {
            Self::Stored(blob) => blob.size() as u64,
            Self::InMemory(array) => array.length().into(),
        }
    }

    async fn slice(&self, start: u32, end: u32) -> Result<Uint8Array, JsValue> {
        Ok(match self {
            Self::Stored(blob) => Uint8Array::new(
                &JsFuture::from(blob.slice_with_f64_and_f64(start.into(), end.into())?.array_buffer()).await?,
            ),
            Self::InMemory(array) => array.subarray(start, end),
        })
    }
}

/// By file and first byte.
#[derive(Default)]
pub struct Kept(RefCell<BTreeMap<(String, u64), Bytes>>);

impl Kept {
    pub fn insert(&self, file: &str, offset: u64, bytes: Bytes) {
        self.0.borrow_mut().insert((file.into(), offset), bytes);
    }

    /// Returns `None` unless all of the range is here.
    pub async fn read(&self, file: &str, offset: u64, length: usize) -> Result<Option<Vec<u8>>, JsValue> {
        let (mut bytes, end) = (Vec::new(), offset + length as u64);
        while bytes.len() < length {
            let next = offset + bytes.len() as u64;
            let Some((first, piece)) = self.holding(file, next) else { return Ok(None) };
            bytes.extend(piece.slice((next - first) as u32, (end - first).min(piece.len()) as u32).await?.to_vec());
        }
        Ok(Some(bytes))
    }

    fn holding(&self, file: &str, offset: u64) -> Option<(u64, Bytes)> {
        let pieces = self.0.borrow();
        let ((_, first), piece) = pieces.range((file.to_owned(), 0)..=(file.to_owned(), offset)).next_back()?;
        (offset < first + piece.len()).then(|| (*first, piece.clone()))
    }
}
