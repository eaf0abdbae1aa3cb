//! A temporary copy of a tiny checkpoint, for tests to damage.

use std::fs;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::command::root;

const WEIGHTS: &str = "model.safetensors";

pub struct CheckpointCopy(TempDir);

impl CheckpointCopy {
    pub fn of(model: &str) -> Self {
        let folder = TempDir::new().unwrap();
        copy_files(&root().join(model), folder.path());
        Self(folder)
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn remove(&self, file: &str) {
        fs::remove_file(self.0.path().join(file)).unwrap();
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(file), content).unwrap();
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

    pub fn has(&self, file: &str) -> bool {
        self.0.path().join(file).exists()
    }

    pub fn edit_json(&self, file: &str, change: impl FnOnce(&mut Value)) {
        self.edit(file, |bytes| {
            let mut json: Value = serde_json::from_slice(bytes).unwrap();
            change(&mut json);
            *bytes = json.to_string().into_bytes();
        });
    }

    /// Writes the weights anew after a change to the list of tensors.
    fn edit_tensors(&self, change: impl FnOnce(&mut Vec<Tensor>)) {
        self.edit(WEIGHTS, |bytes| {
            let mut tensors = Tensor::read_all(bytes);
            change(&mut tensors);
            *bytes = Tensor::write_all(&tensors);
        });
    }

    /// Flips the sign of the first `count` numbers of a 16-bit tensor.
    pub fn negate(&self, name: &str, count: usize) {
        self.edit_tensors(|tensors| {
            let index = position(tensors, name);
            for [_, high_byte] in &mut tensors[index].data.as_chunks_mut().0[..count] {
                *high_byte ^= 0x80;
            }
        });
    }

    /// Puts `values` at the start of a tensor of any file of weights.
    pub fn overwrite(&self, file: &str, name: &str, values: &[u8]) {
        self.edit(file, |bytes| {
            let mut tensors = Tensor::read_all(bytes);
            let index = position(&tensors, name);
            tensors[index].data[..values.len()].copy_from_slice(values);
            *bytes = Tensor::write_all(&tensors);
        });
    }

    /// Changes the header of a file of weights, and leaves the tensors' bytes as they are.
    pub fn edit_header(&self, file: &str, change: impl FnOnce(&mut Value)) {
        self.edit(file, |bytes| {
            let (length, rest) = bytes.split_first_chunk().unwrap();
            let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
            let mut header: Value = serde_json::from_slice(header).unwrap();
            change(&mut header);
            let header = header.to_string();
            *bytes = [&(header.len() as u64).to_le_bytes()[..], header.as_bytes(), data].concat();
        });
    }

    pub fn remove_tensor(&self, name: &str) {
        self.edit_tensors(|tensors| drop(tensors.remove(position(tensors, name))));
    }

    pub fn rename_tensor(&self, name: &str, new_name: &str) {
        self.duplicate_tensor(name, new_name);
        self.remove_tensor(name);
    }

    pub fn duplicate_tensor(&self, name: &str, new_name: &str) {
        self.edit_tensors(|tensors| {
            let original = tensors[position(tensors, name)].clone();
            tensors.push(Tensor { name: new_name.to_owned(), ..original });
        });
    }

    /// Replaces the one file of weights with an index and shards. A tensor goes to the first that has a prefix of it.
    pub fn shard(&self, shards: &[(&str, &[&str])]) {
        let mut rest = Tensor::read_all(&fs::read(self.0.path().join(WEIGHTS)).unwrap());
        let mut files = Map::new();
        for &(file, prefixes) in shards {
            let belongs = |tensor: &mut Tensor| prefixes.iter().any(|prefix| tensor.name.starts_with(prefix));
            let tensors: Vec<_> = rest.extract_if(.., belongs).collect();
            self.write(file, Tensor::write_all(&tensors));
            files.extend(tensors.into_iter().map(|tensor| (tensor.name, file.into())));
        }
        assert!(rest.is_empty(), "{} has none of the prefixes", rest[0].name);
        self.remove(WEIGHTS);
        self.write("model.safetensors.index.json", json!({"weight_map": files}).to_string());
    }

    /// Moves every tensor so many bytes further into the file. The hole takes no room where files can be sparse.
    pub fn put_hole_before_tensors(&self, hole: u64) {
        let path = self.0.path().join(WEIGHTS);
        let (start, data) = Tensor::lay_out(&Tensor::read_all(&fs::read(&path).unwrap()), hole);
        let mut file = fs::File::create(path).unwrap();
        file.write_all(&start).unwrap();
        file.seek(SeekFrom::Start(start.len() as u64 + hole)).unwrap();
        file.write_all(&data).unwrap();
    }

    /// Gives each tensor the new prefix of the first pair whose old prefix it has. Every tensor must have one.
    pub fn swap_prefixes(&self, pairs: &[(&str, &str)]) {
        self.edit_tensors(|tensors| {
            for Tensor { name, .. } in tensors {
                let swapped = pairs.iter().find_map(|(old, new)| Some(format!("{new}{}", name.strip_prefix(old)?)));
                *name = swapped.unwrap_or_else(|| panic!("{name} has none of the prefixes"));
            }
        });
    }
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap_or_else(|error| panic!("{}: {error}", from.display())) {
        let entry = entry.unwrap();
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        if source.is_dir() {
            copy_files(&source, &target);
        } else {
            fs::write(target, fs::read(source).unwrap()).unwrap();
        }
    }
}

#[derive(Clone)]
struct Tensor {
    name: String,
    entry: Value,
    data: Vec<u8>,
}

impl Tensor {
    /// In the file's order, which keeps every tensor aligned.
    fn read_all(file: &[u8]) -> Vec<Self> {
        let (length, rest) = file.split_first_chunk().unwrap();
        let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
        let header: Map<String, Value> = serde_json::from_slice(header).unwrap();
        let read = |(name, entry): (String, Value)| {
            let [start, end]: [usize; 2] = serde_json::from_value(entry["data_offsets"].clone()).unwrap();
            Self { name, entry, data: data[start..end].to_vec() }
        };
        let mut tensors: Vec<_> = header.into_iter().filter(|(name, _)| name != "__metadata__").map(read).collect();
        tensors.sort_by_key(|tensor| tensor.entry["data_offsets"][0].as_u64());
        tensors
    }

    fn write_all(tensors: &[Self]) -> Vec<u8> {
        let (start, data) = Self::lay_out(tensors, 0);
        [start, data].concat()
    }

    /// The bytes up to the end of the header, and the tensors' own, for a file with a `hole` between the two.
    fn lay_out(tensors: &[Self], hole: u64) -> (Vec<u8>, Vec<u8>) {
        let (mut header, mut data) = (json!({}), Vec::new());
        for tensor in tensors {
            header[&tensor.name] = tensor.entry.clone();
            let start = hole + data.len() as u64;
            header[&tensor.name]["data_offsets"] = json!([start, start + tensor.data.len() as u64]);
            data.extend_from_slice(&tensor.data);
        }
        let mut header = header.to_string().into_bytes();
        header.resize(header.len().next_multiple_of(8), b' ');
        ([(header.len() as u64).to_le_bytes().to_vec(), header].concat(), data)
    }
}

fn position(tensors: &[Tensor], name: &str) -> usize {
    tensors.iter().position(|tensor| tensor.name == name).unwrap_or_else(|| panic!("no tensor is named {name}"))
}
