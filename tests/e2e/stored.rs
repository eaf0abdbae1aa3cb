//! Reads the tensors of a checkpoint without the product's help.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Deserialize, PartialEq)]
pub struct Stored {
    pub dtype: String,
    pub shape: Vec<usize>,
    #[serde(skip)]
    data: Vec<u8>,
}

impl Stored {
    /// The values of a 16-bit tensor, which must be finite.
    pub fn numbers(&self) -> Vec<f64> {
        let fraction_bits: i32 = match self.dtype.as_str() {
            "BF16" => 7,
            "F16" => 10,
            other => panic!("{other} is not a 16-bit type"),
        };
        let number = |bytes: &[u8; 2]| {
            let bits = i32::from(u16::from_le_bytes(*bytes));
            let (exponent, fraction) = ((bits & 0x7fff) >> fraction_bits, bits % (1 << fraction_bits));
            let significand = fraction + (exponent.min(1) << fraction_bits);
            let bias = (1 << (14 - fraction_bits)) - 1;
            let magnitude = f64::from(significand) * 2_f64.powi(exponent.max(1) - bias - fraction_bits);
            if bits < 0x8000 { magnitude } else { -magnitude }
        };
        self.data.as_chunks::<2>().0.iter().map(number).collect()
    }
}

/// Every tensor in the safetensors files of a folder, by name.
pub struct Tensors(pub BTreeMap<String, Stored>);

impl Tensors {
    pub fn read(folder: &Path) -> Self {
        let mut tensors = BTreeMap::new();
        let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
        for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "safetensors")) {
            let file = fs::read(path).unwrap();
            let (length, rest) = file.split_first_chunk::<8>().unwrap();
            let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
            let header: Map<String, Value> = serde_json::from_slice(header).unwrap();
            for (name, entry) in header.into_iter().filter(|(name, _)| name != "__metadata__") {
                let [start, end]: [usize; 2] = serde_json::from_value(entry["data_offsets"].clone()).unwrap();
                let described: Stored = serde_json::from_value(entry).unwrap();
                tensors.insert(name, Stored { data: data[start..end].to_vec(), ..described });
            }
        }
        Self(tensors)
    }

    #[track_caller]
    pub fn get(&self, layer: &str, part: &str) -> &Stored {
        self.0.get(&format!("{layer}.{part}")).unwrap_or_else(|| panic!("no tensor is named {layer}.{part}"))
    }

    /// The layers that have scales.
    pub fn packed_layers(&self) -> Vec<&str> {
        self.0.keys().filter_map(|name| name.strip_suffix(".scales")).collect()
    }

    /// The bits of each code of a layer that is packed in groups of 64.
    #[track_caller]
    pub fn bits(&self, layer: &str) -> usize {
        32 * self.get(layer, "weight").shape[1] / (64 * self.get(layer, "scales").shape[1])
    }

    /// The weights of a layer that is packed in groups of 64. The first code has the lowest bits.
    pub fn dequantised(&self, layer: &str) -> Vec<f64> {
        let [scales, biases] = ["scales", "biases"].map(|part| self.get(layer, part).numbers());
        let (bytes, bits) = (&self.get(layer, "weight").data, self.bits(layer));
        let weight = |index: usize| {
            let code = (u32::from(bytes[index * bits / 8]) >> (index * bits % 8)) % (1_u32 << bits);
            scales[index / 64] * f64::from(code) + biases[index / 64]
        };
        (0..64 * scales.len()).map(weight).collect()
    }
}
