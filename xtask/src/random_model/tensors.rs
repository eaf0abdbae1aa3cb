//! Lists of tensors, and the safetensors files that hold them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::values::{Dtype, Noise};
use super::{expand, read_json, write_json};

pub const INDEX: &str = "model.safetensors.index.json";

/// What follows the header of a file of weights.
#[derive(Clone, Copy)]
pub enum Contents {
    /// Random values, the same for the same seed.
    Random { seed: u64 },
    /// A hole, which reads as zeros and takes no room where the file system has sparse files.
    Hole,
}

pub struct Tensor {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<u64>,
}

impl Tensor {
    pub fn bytes(&self) -> u64 {
        self.shape.iter().product::<u64>() * self.dtype.bytes() as u64
    }
}

/// Each line is a pattern of names, a type and the lengths. The result is in the order that safetensors stores
/// tensors in: the widest type first, which keeps all aligned, and then by name.
pub fn parse(list: &str) -> Result<Vec<Tensor>> {
    let mut tensors = Vec::new();
    for line in list.lines() {
        let mut words = line.split(' ');
        let names = expand(words.next().unwrap_or_default())?;
        let dtype = words.next().and_then(Dtype::named).with_context(|| format!("no known type in `{line}`"))?;
        let shape: Vec<u64> = words.map(str::parse).collect::<Result<_, _>>()?;
        tensors.extend(names.into_iter().map(|name| Tensor { name, dtype, shape: shape.clone() }));
    }
    tensors.sort_by(|one, other| other.dtype.bytes().cmp(&one.dtype.bytes()).then(one.name.cmp(&other.name)));
    Ok(tensors)
}

/// Writes the files that the folder's index names, or else shards of at most `limit` bytes, or else one file.
pub fn write(tensors: &[Tensor], limit: Option<u64>, folder: &Path, contents: Contents) -> Result<()> {
    let index = folder.join(INDEX);
    if let Some(limit) = limit {
        write_json(&index, &shard(tensors, limit))?;
    }
    let index = index.exists().then(|| read_json(&index)).transpose()?;
    let mut files: BTreeMap<&str, Vec<&Tensor>> = BTreeMap::new();
    for tensor in tensors {
        let file = index.as_ref().map_or(Some("model.safetensors"), |index| index["weight_map"][&tensor.name].as_str());
        files.entry(file.with_context(|| format!("{INDEX} lacks {}", tensor.name))?).or_default().push(tensor);
    }
    let mut noise = match contents {
        Contents::Random { seed } => Some(Noise::new(seed)),
        Contents::Hole => None,
    };
    for (name, tensors) in files {
        let path = folder.join(name);
        write_file(&path, &tensors, noise.as_mut()).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// An index that fills each file in turn.
fn shard(tensors: &[Tensor], limit: u64) -> Value {
    let (mut numbers, mut count, mut filled) = (Vec::new(), 1, 0);
    for tensor in tensors {
        if filled + tensor.bytes() > limit {
            (count, filled) = (count + 1, 0);
        }
        filled += tensor.bytes();
        numbers.push((&tensor.name, count));
    }
    let files =
        numbers.into_iter().map(|(name, number)| (name, format!("model-{number:05}-of-{count:05}.safetensors")));
    let total_size: u64 = tensors.iter().map(Tensor::bytes).sum();
    json!({"metadata": {"total_size": total_size}, "weight_map": Value::from_iter(files)})
}

fn write_file(path: &Path, tensors: &[&Tensor], noise: Option<&mut Noise>) -> Result<()> {
    let (mut header, mut end) = (json!({"__metadata__": {"format": "pt"}}), 0);
    for tensor in tensors {
        let offsets = [end, end + tensor.bytes()];
        header[&tensor.name] = json!({"dtype": tensor.dtype.name, "shape": tensor.shape, "data_offsets": offsets});
        end = offsets[1];
    }
    let mut header = header.to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    let start = [&(header.len() as u64).to_le_bytes(), &header[..]].concat();

    let mut file = BufWriter::with_capacity(1 << 20, File::create(path)?);
    file.write_all(&start)?;
    if let Some(noise) = noise {
        tensors.iter().try_for_each(|tensor| noise.fill(tensor, &mut file))?;
    }
    Ok(file.into_inner()?.set_len(start.len() as u64 + end)?)
}

#[cfg(test)]
mod tests {
    use futures_lite::future::block_on;
    use ocellus_checkpoint::{Checkpoint, FolderSource, TensorInfo};

    use super::*;

    /// Each tensor's file and bytes, as the product reads them.
    fn written(contents: Contents) -> BTreeMap<String, (String, Vec<u8>)> {
        let folder = tempfile::tempdir().unwrap();
        let tensors = parse("a.{0-2}.weight BF16 30 70\nb.weight F8_E4M3 5 3\nc.scale F32").unwrap();
        write(&tensors, Some(9000), folder.path(), contents).unwrap();
        let checkpoint = Checkpoint::new(Box::new(FolderSource::new(folder.path())));
        let read = |(name, info): (String, TensorInfo)| {
            let bytes = block_on(checkpoint.read(&info, 0, info.bytes as usize)).unwrap();
            (name, (info.file, bytes))
        };
        block_on(checkpoint.tensors()).unwrap().into_iter().map(read).collect()
    }

    #[test]
    fn shards_can_be_read_and_depend_only_on_the_seed() {
        let [first, again, other] = [1, 1, 2].map(|seed| written(Contents::Random { seed }));
        assert_eq!(first.len(), 5);
        assert_eq!(first["a.1.weight"].0, "model-00001-of-00002.safetensors");
        assert_eq!(first["a.2.weight"].0, "model-00002-of-00002.safetensors");
        assert!(first == again && first != other && first["a.0.weight"] != first["a.1.weight"]);
        assert_eq!(written(Contents::Hole)["b.weight"].1, [0; 15]);
    }
}
