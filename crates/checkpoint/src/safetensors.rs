//! The header of a safetensors file: eight bytes of length, then a JSON table of tensors.
//!
//! Errors here are plain text that continues a sentence starting with the file's name.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, IgnoredAny, MapAccess};

use crate::error::quoted;

/// The bytes before the header, which hold its length.
pub(crate) const PREFIX_BYTES: u64 = 8;
/// The format's own limit on a header.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// How the elements of a tensor are stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dtype {
    /// bfloat16.
    Bf16,
    /// IEEE half precision.
    F16,
    /// IEEE single precision.
    F32,
    /// Any other type, under its safetensors name, such as `I64` or `F8_E4M3`.
    Other(String),
}

impl Dtype {
    fn from_name(name: String) -> Self {
        match name.as_str() {
            "BF16" => Self::Bf16,
            "F16" => Self::F16,
            "F32" => Self::F32,
            _ => Self::Other(name),
        }
    }

    /// The width of one element, or `None` for a type that this crate has not heard of.
    pub fn bits(&self) -> Option<u32> {
        match self {
            Self::Bf16 | Self::F16 => Some(16),
            Self::F32 => Some(32),
            Self::Other(name) => match name.as_str() {
                "F4" => Some(4),
                "F6_E2M3" | "F6_E3M2" => Some(6),
                "BOOL" | "U8" | "I8" => Some(8),
                "U16" | "I16" => Some(16),
                "U32" | "I32" => Some(32),
                "U64" | "I64" | "F64" | "C64" => Some(64),
                name => name.starts_with("F8_").then_some(8),
            },
        }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bf16 => f.write_str("BF16"),
            Self::F16 => f.write_str("F16"),
            Self::F32 => f.write_str("F32"),
            Self::Other(name) => write!(f, "{}", name.escape_debug()),
        }
    }
}

/// Where a tensor is stored, and in what form. Elements are little-endian, in row-major order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorInfo {
    /// The file that holds it.
    pub file: String,
    /// The type of its elements.
    pub dtype: Dtype,
    /// Its dimensions, outermost first. A scalar has none.
    pub shape: Vec<usize>,
    /// The position of its first byte, from the start of the file.
    pub offset: u64,
    /// Its length in bytes.
    pub bytes: u64,
}

/// The length of the header, given the first bytes of a file of `file_size` bytes.
pub(crate) fn header_length(start: &[u8], file_size: u64) -> Result<usize, String> {
    let Some(prefix) = start.first_chunk() else {
        return Err(format!("is truncated: it has only {file_size} bytes"));
    };
    let length = u64::from_le_bytes(*prefix);
    if length > MAX_HEADER_BYTES {
        return Err(format!("is not a safetensors file: it claims a header of {length} bytes"));
    }
    if PREFIX_BYTES + length > file_size {
        return Err(format!("is truncated: it has {file_size} bytes, and its header alone takes {length}"));
    }
    Ok(length as usize)
}

/// The tensors that `header` lists, each checked to fill a part of the file that no other uses.
pub(crate) fn parse_header(header: &[u8], file: &str, file_size: u64) -> Result<BTreeMap<String, TensorInfo>, String> {
    let Header(entries) = serde_json::from_slice(header)
        .map_err(|error| format!("has a malformed safetensors header: {}", quoted(&error.to_string())))?;
    let data_start = PREFIX_BYTES + header.len() as u64;
    let mut tensors = BTreeMap::new();
    for (name, entry) in entries {
        let tensor = entry.locate(&name, file, data_start, file_size)?;
        tensors.insert(name, tensor);
    }
    check_disjoint(&tensors)?;
    Ok(tensors)
}

fn check_disjoint(tensors: &BTreeMap<String, TensorInfo>) -> Result<(), String> {
    let mut in_order: Vec<_> = tensors.iter().filter(|(_, tensor)| tensor.bytes > 0).collect();
    in_order.sort_by_key(|(_, tensor)| tensor.offset);
    for ((name, tensor), (next_name, next)) in in_order.iter().zip(in_order.iter().skip(1)) {
        if tensor.offset + tensor.bytes > next.offset {
            return Err(format!("has tensors that overlap: {} and {}", quoted(name), quoted(next_name)));
        }
    }
    Ok(())
}

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [u64; 2],
}

impl Entry {
    fn locate(self, name: &str, file: &str, data_start: u64, file_size: u64) -> Result<TensorInfo, String> {
        let [start, end] = self.data_offsets;
        let Some(bytes) = end.checked_sub(start) else {
            return Err(format!("has a tensor {} that ends before it starts", quoted(name)));
        };
        if data_start.checked_add(end).is_none_or(|end| end > file_size) {
            let end = data_start.saturating_add(end);
            return Err(format!("is truncated: it has {file_size} bytes, and {} ends at {end}", quoted(name)));
        }
        let dtype = Dtype::from_name(self.dtype);
        // Zeros count as ones here, so that no product of some of the dimensions can overflow later.
        let Some(extent) = self.shape.iter().try_fold(1u64, |product, &dim| product.checked_mul(dim.max(1) as u64))
        else {
            return Err(format!("has a tensor {} whose shape is impossibly large", quoted(name)));
        };
        let elements = if self.shape.contains(&0) { 0 } else { extent };
        if dtype.bits().is_some_and(|bits| u128::from(elements) * u128::from(bits) != u128::from(bytes) * 8) {
            let (name, dtype) = (quoted(name), quoted(&dtype.to_string()));
            return Err(format!(
                "has a tensor {name} whose shape gives {elements} elements of {dtype} in {bytes} bytes"
            ));
        }
        Ok(TensorInfo { file: file.to_owned(), dtype, shape: self.shape, offset: data_start + start, bytes })
    }
}

/// Read entry by entry, since a derived map would hide repeated names and a `Value` would take many times the memory.
struct Header(BTreeMap<String, Entry>);

impl<'de> Deserialize<'de> for Header {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Header(BTreeMap::new()))
    }
}

impl<'de> de::Visitor<'de> for Header {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            if name == "__metadata__" {
                map.next_value::<IgnoredAny>()?;
            } else if self.0.insert(name.clone(), map.next_value()?).is_some() {
                return Err(de::Error::custom(format_args!("{name} is listed twice")));
            }
        }
        Ok(self)
    }
}
