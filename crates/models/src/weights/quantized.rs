//! A checkpoint seen as one in MLX's quantised format, whose bytes are worked out as they are read.
//!
//! Quantising while loading reads from it, and writing a quantised checkpoint copies it, so the two give the same weights.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use ocellus_checkpoint::{BoxFuture, Checkpoint, CheckpointError, Dtype, Source, TensorInfo, View};
use ocellus_shaders::{Affine, Scales, Storage, quantize};
use serde_json::{Map, Value, json};

use super::stored::Reader;
use super::{Inventory, SLICE_BYTES, Stored};
use crate::config::CONFIG;
use crate::{Family, Quantization};

const GROUP: usize = 64;

/// Browsers store what the quantiser gives. Raise this whenever the same values would give other bytes.
const VERSION: u32 = 1;

/// The most values that are widened at a time.
const SLICE_VALUES: usize = 2 << 20;

/// Has one file of weights and a config of its own. Every other file is the original's.
pub struct Quantized {
    original: Arc<Checkpoint>,
    config: Vec<u8>,
    header: Vec<u8>,
    /// The tensors after the header, in order.
    segments: Vec<Segment>,
    /// The three parts of some rows are asked for in turn.
    recent: Mutex<Option<Recent>>,
}

/// The last rows that were quantised.
#[derive(Clone)]
struct Recent {
    /// Their matrix's first segment, and their numbers.
    key: (usize, Range<usize>),
    parts: Arc<[Vec<u8>; 3]>,
}

struct Segment {
    /// Its bytes, counted from the end of the header.
    bytes: Range<u64>,
    origin: Origin,
}

enum Origin {
    /// With its values' form, if the model uses them, so that a fault in them is blamed on the file that holds them.
    Copy(TensorInfo, Option<Box<Stored>>),
    /// The codes (0), the scales (1) or the biases (2) of a matrix.
    Part(usize, Box<Stored>, Affine),
}

impl Quantized {
    /// The file with the weights.
    pub const WEIGHTS: &str = "model.safetensors";

    /// `inventory` is that of a load of `original`, whose `config.json` holds `config`.
    pub fn new(original: Arc<Checkpoint>, config: &Value, inventory: Inventory, quantization: Quantization) -> Self {
        let place = |info: &TensorInfo| (info.file.clone(), info.offset);
        let targets = inventory.matrices.iter().filter_map(|(stored, in_tower)| {
            Some((place(&stored.info), (stored, target(stored, quantization.bits(*in_tower)?)?)))
        });
        let targets: HashMap<_, _> = targets.collect();
        let used: HashMap<_, _> =
            inventory.taken.iter().flat_map(|stored| stored.tensors().map(move |info| (place(info), stored))).collect();

        // Readers that map the file need each tensor aligned, so those of odd lengths come last.
        let mut tensors: Vec<(&String, &TensorInfo)> = inventory.tensors.iter().collect();
        tensors.sort_by_key(|(_, info)| {
            let bits = info.dtype.bits().unwrap_or(8);
            (bits < 64, (!info.bytes.is_multiple_of(4)).then_some(64 - bits), place(info))
        });
        let is_target = |stem: &str| {
            inventory.tensors.get(&format!("{stem}.weight")).is_some_and(|info| targets.contains_key(&place(info)))
        };

        let (mut header, mut segments, mut formats) = (Map::new(), Vec::<Segment>::new(), BTreeMap::new());
        let mut add = |name: String, dtype: &Dtype, shape: &[usize], bytes: u64, origin: Origin| {
            let start = segments.last().map_or(0, |last| last.bytes.end);
            let entry = json!({"dtype": dtype.to_string(), "shape": shape, "data_offsets": [start, start + bytes]});
            header.insert(name, entry);
            segments.push(Segment { bytes: start..start + bytes, origin });
        };
        for (name, info) in tensors {
            let (stem, last) = name.rsplit_once('.').unwrap_or(("", name));
            if let Some(&(stored, affine)) = targets.get(&place(info)) {
                let dtype = if affine.scales == Scales::F16 { Dtype::F16 } else { Dtype::Bf16 };
                let parts = [("weight", &Dtype::Other("U32".into()), 4), ("scales", &dtype, 2), ("biases", &dtype, 2)];
                for (part, (suffix, dtype, size)) in parts.into_iter().enumerate() {
                    let (length, origin) =
                        (row_length(part, stored, affine), Origin::Part(part, stored.clone().into(), affine));
                    add(
                        format!("{stem}.{suffix}"),
                        dtype,
                        &[stored.rows, length / size],
                        stored.rows as u64 * length as u64,
                        origin,
                    );
                }
                formats.insert(stem, affine);
            } else if !(["scales", "biases", "weight_scale_inv", "activation_scale"].contains(&last) && is_target(stem))
            {
                let owner = used.get(&place(info)).copied();
                let own = owner.filter(|stored| stored.info == *info);
                let values = own.cloned().or_else(|| owner.and_then(|_| Stored::plain(name, info.clone()).ok()));
                let origin = Origin::Copy(info.clone(), values.map(Box::new));
                add(name.clone(), &info.dtype, &info.shape, info.bytes, origin);
                formats.extend(own.and_then(|stored| stored.storage.affine()).map(|affine| (stem, affine)));
            }
        }

        // The names and the convolutions are still the original's, which older versions of mlx-vlm tell by this.
        header.insert("__metadata__".into(), json!({"format": "pt"}));
        let mut table = Value::Object(header).to_string().into_bytes();
        table.resize(table.len().next_multiple_of(8), b' ');
        let header = [&(table.len() as u64).to_le_bytes()[..], &table].concat();
        Self { original, config: describe(config, quantization, formats), header, segments, recent: Mutex::default() }
    }

    /// Whether any tensor differs from the original's.
    pub fn changes_anything(&self) -> bool {
        self.segments.iter().any(|segment| matches!(segment.origin, Origin::Part(..)))
    }

    /// The offsets and lengths of slices that cover the file of weights, in an order in which no row is quantised twice.
    pub fn slices(&self) -> Vec<(u64, usize)> {
        self.batches().concat()
    }

    /// This checkpoint in the form that a source can store.
    pub fn into_view(self) -> View {
        // The header says which tensors there are and how each is packed, so it stands for the precisions and the inputs.
        let fnv = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
        let hash = self.header.iter().fold(0xcbf2_9ce4_8422_2325, fnv);
        let (key, batches) = (format!("affine{VERSION}-{hash:016x}"), self.batches());
        View { source: Box::new(self), key, file: Self::WEIGHTS, batches }
    }

    /// The slices, with the codes, the scales and the biases of the same rows together.
    fn batches(&self) -> Vec<Vec<(u64, usize)>> {
        let (base, mut batches) = (self.header.len() as u64, vec![vec![(0, self.header.len())]]);
        for (index, Segment { bytes, origin }) in self.segments.iter().enumerate() {
            match origin {
                Origin::Copy(..) => batches.extend(
                    bytes
                        .clone()
                        .step_by(SLICE_BYTES)
                        .map(|start| vec![(base + start, (bytes.end - start).min(SLICE_BYTES as u64) as usize)]),
                ),
                Origin::Part(0, stored, affine) => {
                    let step = SLICE_BYTES.div_ceil(stored.columns);
                    for first in (0..stored.rows).step_by(step) {
                        let slice = |part: usize| {
                            let length = row_length(part, stored, *affine);
                            let start = base + self.segments[index + part].bytes.start + first as u64 * length as u64;
                            (start, step.min(stored.rows - first) * length)
                        };
                        batches.push((0..3).map(slice).collect());
                    }
                }
                Origin::Part(..) => {}
            }
        }
        batches
    }

    fn length(&self) -> u64 {
        self.header.len() as u64 + self.segments.last().map_or(0, |last| last.bytes.end)
    }

    /// The segments that a range of the file touches, each with the part of it that is touched.
    fn touched(&self, offset: u64, length: usize) -> Vec<(usize, Range<u64>)> {
        let [start, end] = [offset, offset + length as u64].map(|at| at.saturating_sub(self.header.len() as u64));
        let first = self.segments.partition_point(|segment| segment.bytes.end <= start);
        let touched = (first..).zip(&self.segments[first..]).take_while(|(_, segment)| segment.bytes.start < end);
        let within = |bytes: &Range<u64>| start.max(bytes.start) - bytes.start..end.min(bytes.end) - bytes.start;
        touched.map(|(index, segment)| (index, within(&segment.bytes))).collect()
    }

    async fn read_weights(&self, offset: u64, length: usize) -> Result<Vec<u8>, CheckpointError> {
        let mut out = Vec::with_capacity(length);
        out.extend(self.header.iter().skip(usize::try_from(offset).unwrap_or(usize::MAX)).take(length));
        for (index, bytes) in self.touched(offset, length) {
            let wanted = (bytes.end - bytes.start) as usize;
            match &self.segments[index].origin {
                Origin::Copy(info, values) => {
                    let copy = self.original.read(info, bytes.start, wanted).await?;
                    let size = u64::from(info.dtype.bits().unwrap_or(8).div_ceil(8));
                    let is_whole = bytes.start.is_multiple_of(size) && bytes.end.is_multiple_of(size);
                    if let Some(stored) = values.as_ref().filter(|_| is_whole) {
                        stored.check_finite(
                            Reader { checkpoint: &self.original, ahead: None },
                            &copy,
                            stored.storage,
                        )?;
                    }
                    out.extend(copy);
                }
                Origin::Part(part, stored, affine) => {
                    let length = row_length(*part, stored, *affine) as u64;
                    let parts = self.quantize(index - part, stored, rows_of(&bytes, length), *affine).await?;
                    out.extend_from_slice(&parts[*part][(bytes.start % length) as usize..][..wanted]);
                }
            }
        }
        Ok(out)
    }

    async fn quantize(
        &self,
        matrix: usize,
        stored: &Stored,
        rows: Range<usize>,
        affine: Affine,
    ) -> Result<Arc<[Vec<u8>; 3]>, CheckpointError> {
        let (key, recent) = ((matrix, rows.clone()), || self.recent.lock().unwrap_or_else(PoisonError::into_inner));
        let known = recent().clone().filter(|known| known.key == key);
        if let Some(Recent { parts, .. }) = known {
            return Ok(parts);
        }
        let (reader, step) =
            (Reader { checkpoint: &self.original, ahead: None }, SLICE_VALUES.div_ceil(stored.columns));
        let mut parts = [0, 1, 2].map(|part| Vec::with_capacity(rows.len() * row_length(part, stored, affine)));
        for first in rows.clone().step_by(step) {
            let values = stored.values(reader, first, step.min(rows.end - first)).await?;
            parts.iter_mut().zip(quantize(&values, affine)).for_each(|(part, more)| part.extend(more));
        }
        let parts = Arc::new(parts);
        *recent() = Some(Recent { key, parts: parts.clone() });
        Ok(parts)
    }

    /// The ranges of the original that a range of the file of weights is made from. Scales need none beyond their codes'.
    fn needed(&self, offset: u64, length: usize) -> Vec<(&str, Range<u64>)> {
        let mut needed = Vec::new();
        for (index, bytes) in self.touched(offset, length) {
            match &self.segments[index].origin {
                Origin::Copy(info, _) => needed.push((info, bytes)),
                Origin::Part(0, stored, affine) => {
                    let rows = rows_of(&bytes, row_length(0, stored, *affine) as u64);
                    for (at, info) in stored.tensors().enumerate() {
                        let byte = |row: usize| row as u64 * (info.bytes / stored.rows as u64);
                        let has_rows = at < stored.by_row().count();
                        needed.push((info, if has_rows { byte(rows.start)..byte(rows.end) } else { 0..info.bytes }));
                    }
                }
                Origin::Part(..) => {}
            }
        }
        needed
            .into_iter()
            .map(|(info, bytes)| (&*info.file, info.offset + bytes.start..info.offset + bytes.end))
            .collect()
    }
}

impl Source for Quantized {
    fn name(&self) -> String {
        self.original.name()
    }

    fn size<'a>(&'a self, file: &'a str) -> BoxFuture<'a, Result<Option<u64>, CheckpointError>> {
        let own = match file {
            CONFIG => Some(self.config.len() as u64),
            Self::WEIGHTS => Some(self.length()),
            "model.safetensors.index.json" => None,
            _ => return self.original.source().size(file),
        };
        Box::pin(async move { Ok(own) })
    }

    fn read<'a>(&'a self, file: &'a str, offset: u64, len: usize) -> BoxFuture<'a, Result<Vec<u8>, CheckpointError>> {
        match file {
            CONFIG => {
                Box::pin(async move { Ok(self.config.iter().skip(offset as usize).take(len).copied().collect()) })
            }
            Self::WEIGHTS => Box::pin(self.read_weights(offset, len)),
            _ => self.original.source().read(file, offset, len),
        }
    }

    fn keep<'a>(&'a self, file: &'a str, offset: u64, len: usize) -> BoxFuture<'a, Result<(), CheckpointError>> {
        if file != Self::WEIGHTS {
            return self.original.source().keep(file, offset, len);
        }
        Box::pin(async move {
            for (file, bytes) in self.needed(offset, len) {
                for start in bytes.clone().step_by(SLICE_BYTES) {
                    self.original.keep(file, start, (bytes.end - start).min(SLICE_BYTES as u64) as usize).await?;
                }
            }
            Ok(())
        })
    }
}

/// A matrix stays as it is if its rows do not divide, or if it is affine at as few bits. FP8 is packed anew, since MLX's
/// format lacks it. Scales are bf16, which cannot overflow, unless the model is f16.
fn target(stored: &Stored, bits: usize) -> Option<Affine> {
    let scales = match stored.storage {
        Storage::Affine(own) if own.bits <= bits => return None,
        Storage::F16 | Storage::Affine(Affine { scales: Scales::F16, .. }) => Scales::F16,
        _ => Scales::Bf16,
    };
    stored.columns.is_multiple_of(GROUP).then_some(Affine { bits, group: GROUP, scales })
}

fn row_length(part: usize, stored: &Stored, affine: Affine) -> usize {
    if part == 0 { affine.code_bytes(stored.columns) } else { affine.scale_bytes(stored.columns) }
}

fn rows_of(bytes: &Range<u64>, row_length: u64) -> Range<usize> {
    (bytes.start / row_length) as usize..bytes.end.div_ceil(row_length) as usize
}

/// The config with MLX's `quantization`, which has an entry for each layer that differs from the usual.
fn describe(config: &Value, quantization: Quantization, formats: BTreeMap<&str, Affine>) -> Vec<u8> {
    let entry = |bits: usize, group: usize| json!({"group_size": group, "bits": bits, "mode": "affine"});
    let usual = entry(quantization.bits(false).or(quantization.bits(true)).unwrap_or(8), GROUP);
    let (family, mut settings, mut config) = (Family::of(config).ok(), usual.clone(), config.clone());
    for (layer, own) in formats.into_iter().map(|(layer, affine)| (layer, entry(affine.bits, affine.group))) {
        if own != usual {
            // mlx-vlm renames the tensors, and looks the entries up by its own names.
            family.iter().for_each(|family| settings[family.mlx_name(layer)] = own.clone());
            settings[layer] = own;
        }
    }
    (config["quantization"], config["quantization_config"]) = (settings.clone(), settings);
    format!("{config:#}\n").into_bytes()
}
