//! A temporary copy of a tiny checkpoint, for tests to damage.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::command::root;

pub struct CheckpointCopy(TempDir);

impl CheckpointCopy {
    pub fn of(model: &str) -> Self {
        let folder = TempDir::new().unwrap();
        for entry in root().join(model).read_dir().unwrap_or_else(|error| panic!("{model}: {error}")) {
            let entry = entry.unwrap();
            fs::write(folder.path().join(entry.file_name()), fs::read(entry.path()).unwrap()).unwrap();
        }
        Self(folder)
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn remove(&self, file: &str) {
        fs::remove_file(self.0.path().join(file)).unwrap();
    }

    pub fn edit(&self, file: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let path = self.0.path().join(file);
        let mut bytes = fs::read(&path).unwrap();
        change(&mut bytes);
        fs::write(path, bytes).unwrap();
    }

    /// Sets a top-level key of `config.json`.
    pub fn configure(&self, key: &str, value: impl Into<Value>) {
        self.edit_json("config.json", |config| config[key] = value.into());
    }

    pub fn edit_json(&self, file: &str, change: impl FnOnce(&mut Value)) {
        self.edit(file, |bytes| {
            let mut json: Value = serde_json::from_slice(bytes).unwrap();
            change(&mut json);
            *bytes = json.to_string().into_bytes();
        });
    }

    /// Flips the sign of the first `count` numbers of a 16-bit tensor.
    pub fn negate(&self, tensor: &str, count: usize) {
        self.edit("model.safetensors", |bytes| {
            let (length, rest) = bytes.split_first_chunk_mut().unwrap();
            let (header, data) = rest.split_at_mut(u64::from_le_bytes(*length) as usize);
            let mut header: Value = serde_json::from_slice(header).unwrap();
            let [start, end] = serde_json::from_value(header[tensor]["data_offsets"].take()).unwrap();
            for [_, high_byte] in &mut data[start..end].as_chunks_mut().0[..count] {
                *high_byte ^= 0x80;
            }
        });
    }
}
