//! Streams a checkpoint's tensors to the device by name, checking each one's shape and that none is left over.

mod deferred;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_lite::future::yield_now;
use ocellus_checkpoint::{Checkpoint, Dtype, Shareable, TensorInfo};
use ocellus_shaders::{Convolution, Device, Norm, Storage, Sweep, Weight, WeightWriter};

use crate::ModelError;
pub use deferred::Deferred;
pub use table::RowTable;

/// Is told how many bytes of weights have reached the device, and of how many.
pub trait Progress: Fn(u64, u64) + Shareable {}

impl<F: Fn(u64, u64) + Shareable> Progress for F {}

/// The most that is read at once, and that is queued for the device before waiting for it.
const SLICE_BYTES: usize = 16 << 20;

/// A stored tensor, seen as a matrix with its first dimension as the rows.
#[derive(Clone)]
struct Stored {
    info: TensorInfo,
    storage: Storage,
    rows: usize,
    columns: usize,
    /// What FP8 values are multiplied by.
    scale: Option<f32>,
}

impl Stored {
    fn halves(self) -> [Self; 2] {
        let (rows, bytes) = (self.rows / 2, self.info.bytes / 2);
        [0, bytes].map(|skipped| {
            let info = TensorInfo { offset: self.info.offset + skipped, bytes, ..self.info.clone() };
            Self { info, rows, ..self.clone() }
        })
    }
}

/// Where the gate's rows are in a tensor that holds the value's too.
#[derive(Clone, Copy, PartialEq)]
pub enum Gate {
    First,
    Second,
}

pub struct Weights<'a> {
    checkpoint: &'a Arc<Checkpoint>,
    device: &'a Device,
    progress: &'a dyn Progress,
    unused: BTreeMap<String, TensorInfo>,
    /// A run of small tensors that was read in one go, and its bytes.
    ahead: Option<(TensorInfo, Vec<u8>)>,
    /// While this is there, tensors are checked and listed in it but not read: values are zeros, and matrices empty.
    survey: Option<BTreeMap<String, TensorInfo>>,
    done: u64,
    total: u64,
    queued: usize,
}

impl<'a> Weights<'a> {
    pub fn of(
        checkpoint: &'a Arc<Checkpoint>,
        mut unused: BTreeMap<String, TensorInfo>,
        device: &'a Device,
        progress: &'a dyn Progress,
    ) -> Self {
        // Old checkpoints store the rotary frequencies, which transformers recomputes too.
        unused.retain(|name, _| !name.ends_with("rotary_emb.inv_freq"));
        let total = unused.values().map(|info| info.bytes).sum();
        Self { checkpoint, device, progress, unused, ahead: None, survey: None, done: 0, total, queued: 0 }
    }

    /// From now on, only checks.
    pub fn start_survey(&mut self) {
        self.survey = Some(BTreeMap::new());
    }

    pub fn is_survey(&self) -> bool {
        self.survey.is_some()
    }

    /// Where the tensors go.
    pub fn device(&self) -> Device {
        if self.is_survey() { Device::cpu() } else { self.device.clone() }
    }

    /// Adds the tensors of a further file, under new names.
    pub fn extend(&mut self, tensors: impl IntoIterator<Item = (String, TensorInfo)>) {
        self.unused.extend(tensors.into_iter().inspect(|(_, info)| self.total += info.bytes));
    }

    /// A tensor's length along one axis.
    pub fn length(&self, name: &str, axis: usize) -> Result<usize, ModelError> {
        let wrong = |cause: &str| ModelError::Tensor { name: name.into(), cause: cause.into() };
        let info = self.unused.get(name).ok_or_else(|| wrong("is missing"))?;
        info.shape.get(axis).copied().ok_or_else(|| wrong("has too few dimensions"))
    }

    pub fn has(&self, name: &str) -> bool {
        self.unused.contains_key(name)
    }

    /// The first of `prefixes` that has a tensor under `part`, or else the first of all.
    pub fn first_of<'p>(&self, prefixes: &[&'p str], part: &str) -> &'p str {
        let holds = |prefix: &&&str| {
            let start = format!("{prefix}.{part}");
            self.unused.range(start.clone()..).next().is_some_and(|(name, _)| name.starts_with(&start))
        };
        prefixes.iter().find(holds).unwrap_or(&prefixes[0])
    }

    /// Lists the tensors whose names begin so as stored but not needed.
    pub fn skip(&mut self, start: &str) {
        let skipped = self.unused.extract_if(.., |name, _| name.starts_with(start));
        self.total -= skipped.map(|(_, info)| info.bytes).sum::<u64>();
    }

    /// Reads the tensors under `prefix` at once if they are small and lie together. Over HTTP each read is a round trip.
    pub async fn read_ahead(&mut self, prefix: &str) -> Result<(), ModelError> {
        let prefix = format!("{prefix}.");
        let mut run: Vec<&TensorInfo> =
            self.unused.iter().filter(|(name, _)| name.starts_with(&prefix)).map(|(_, info)| info).collect();
        run.sort_by_key(|info| info.offset);
        let together =
            run.windows(2).all(|pair| pair[0].file == pair[1].file && pair[0].offset + pair[0].bytes == pair[1].offset);
        let bytes = run.iter().map(|info| info.bytes).sum();
        self.ahead = None;
        if let (Some(&first), true) = (run.first(), together && !self.is_survey() && bytes <= SLICE_BYTES as u64) {
            let span = TensorInfo { bytes, ..first.clone() };
            let data = self.checkpoint.read(&span, 0, bytes as usize).await?;
            self.ahead = Some((span, data));
        }
        Ok(())
    }

    /// A small tensor, widened to `f32` on the host.
    pub async fn values(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>, ModelError> {
        let stored = self.take(name, shape).await?;
        Ok(Storage::F32.to_f32(&self.read(&stored, 0, stored.rows, Storage::F32).await?))
    }

    /// An RMS norm with these gains.
    pub fn norm_of(&self, gains: Vec<f32>, epsilon: f32) -> Norm {
        let width = gains.len();
        Norm { gain: self.device().floats(gains, [width]), shift: None, epsilon }
    }

    pub async fn rms_norm(&mut self, prefix: &str, width: usize, epsilon: f32) -> Result<Norm, ModelError> {
        let gains = self.values(&format!("{prefix}.weight"), &[width]).await?;
        Ok(self.norm_of(gains, epsilon))
    }

    /// `shape` is the stored weight's.
    pub async fn convolution(
        &mut self,
        prefix: &str,
        shape: &[usize],
        bias: bool,
        groups: usize,
        sweeps: [Sweep; 2],
    ) -> Result<Convolution, ModelError> {
        let weight = self.values(&format!("{prefix}.weight"), shape).await?;
        let bias = if bias { self.values(&format!("{prefix}.bias"), &shape[..1]).await? } else { vec![0.0; shape[0]] };
        Ok(Convolution::new(&self.device(), &weight, bias, groups, sweeps))
    }

    pub async fn layer_norm(&mut self, prefix: &str, width: usize, epsilon: f32) -> Result<Norm, ModelError> {
        let shift = self.values(&format!("{prefix}.bias"), &[width]).await?;
        Ok(Norm { shift: Some(self.device().floats(shift, [width])), ..self.rms_norm(prefix, width, epsilon).await? })
    }

    /// One matrix of the rows of each tensor in turn. Dimensions after the first become its columns. A tensor that is
    /// named twice in a row comes twice.
    pub async fn stacked(&mut self, tensors: &[(String, Vec<usize>)]) -> Result<Weight, ModelError> {
        let mut parts: Vec<Stored> = Vec::new();
        for (index, (name, shape)) in tensors.iter().enumerate() {
            let repeated = parts.last().filter(|_| tensors[index - 1].0 == *name).cloned();
            self.total += repeated.as_ref().map_or(0, |part| part.info.bytes);
            parts.push(if let Some(part) = repeated { part } else { self.take(name, shape).await? });
        }
        self.stack(parts).await
    }

    /// A table whose rows are looked up.
    pub async fn lookup_table(&mut self, name: &str, shape: [usize; 2]) -> Result<Weight, ModelError> {
        let table = self.stacked(&[(name.into(), shape.into())]).await?;
        match table.storage() {
            Storage::Fp8 => Err(ModelError::Unsupported(format!("the embedding {name:?} in FP8"))),
            _ => Ok(table),
        }
    }

    /// One matrix of the rows of the two matrices in a tensor of this shape.
    pub async fn flattened(&mut self, name: &str, [rows, columns]: [usize; 2]) -> Result<Weight, ModelError> {
        let stored = self.take(name, &[2, rows, columns]).await?;
        self.stack(vec![Stored { rows: 2 * rows, columns, ..stored }]).await
    }

    async fn stack(&mut self, mut parts: Vec<Stored>) -> Result<Weight, ModelError> {
        let (mut writer, storage, slice_rows) = self.writer(&mut parts);
        for part in &parts {
            for first in (0..part.rows).step_by(slice_rows) {
                let rows = self.read(part, first, slice_rows.min(part.rows - first), storage).await?;
                self.append(&mut writer, &rows).await?;
            }
        }
        Ok(writer.finish())
    }

    /// A matrix that takes each of its columns from the stored one that `source` gives.
    pub async fn reordered(
        &mut self,
        name: &str,
        shape: &[usize],
        source: impl Fn(usize) -> usize,
    ) -> Result<Weight, ModelError> {
        let mut stored = self.take(name, shape).await?;
        let (mut writer, storage, slice_rows) = self.writer(std::slice::from_mut(&mut stored));
        for first in (0..stored.rows).step_by(slice_rows) {
            let mut rows = self.read(&stored, first, slice_rows.min(stored.rows - first), storage).await?;
            for row in rows.chunks_mut(storage.row_bytes(stored.columns)) {
                let (old, size) = (row.to_vec(), storage.size());
                for (column, value) in row.chunks_mut(size).take(stored.columns).enumerate() {
                    value.copy_from_slice(&old[source(column) * size..][..size]);
                }
            }
            self.append(&mut writer, &rows).await?;
        }
        Ok(writer.finish())
    }

    /// The transpose of a small matrix of this shape, in `f32`.
    pub async fn transposed(&mut self, name: &str, [rows, columns]: [usize; 2]) -> Result<Weight, ModelError> {
        let values = self.values(name, &[rows, columns]).await?;
        let kept = if self.is_survey() { 0 } else { columns };
        let mut writer = WeightWriter::new(self.device, kept, rows, Storage::F32);
        let bytes = (0..kept * rows).flat_map(|at| values[at % rows * columns + at / rows].to_le_bytes());
        self.append(&mut writer, &bytes.collect::<Vec<u8>>()).await?;
        Ok(writer.finish())
    }

    /// One matrix whose rows alternate between those of two tensors of this shape, or of the halves of one. The gate's lead.
    pub async fn interleaved(&mut self, names: &[String], shape: &[usize], gate: Gate) -> Result<Weight, ModelError> {
        let first = self.take(&names[0], shape).await?;
        let mut parts = match names.get(1) {
            Some(second) => [first, self.take(second, shape).await?],
            None => first.halves(),
        };
        if gate == Gate::Second {
            parts.reverse();
        }
        let (mut writer, storage, slice_rows) = self.writer(&mut parts);
        let (slice_rows, row_bytes) = (slice_rows.div_ceil(2), storage.row_bytes(parts[0].columns));
        for first in (0..parts[0].rows).step_by(slice_rows) {
            let count = slice_rows.min(parts[0].rows - first);
            let even = self.read(&parts[0], first, count, storage).await?;
            let odd = self.read(&parts[1], first, count, storage).await?;
            let rows: Vec<&[u8]> =
                even.chunks(row_bytes).zip(odd.chunks(row_bytes)).flat_map(<[&[u8]; 2]>::from).collect();
            self.append(&mut writer, &rows.concat()).await?;
        }
        Ok(writer.finish())
    }

    /// Waits for the uploads. A tensor that nothing asked for means that the model is not the one that was built.
    pub async fn finish(self) -> Result<(), ModelError> {
        if let Some(name) = self.unused.into_keys().next() {
            return Err(ModelError::Tensor {
                name,
                cause: "is in the checkpoint but has no place in the model".into(),
            });
        }
        Ok(self.device.finish().await?)
    }

    async fn take(&mut self, name: &str, shape: &[usize]) -> Result<Stored, ModelError> {
        let mut stored = self.take_unscaled(name, |found| found == shape, &format!("{shape:?}"))?;
        if stored.storage == Storage::Fp8 {
            // Despite its name this multiplies. The other scale is for kernels that quantise their inputs too.
            let is_one_number = |found: &[usize]| found.iter().all(|&length| length == 1);
            let scale = self.take_unscaled(&format!("{name}_scale_inv"), is_one_number, "one number")?;
            stored.scale = Some(Storage::F32.to_f32(&self.read(&scale, 0, 1, Storage::F32).await?)[0]);
            self.skip(&format!("{}activation_scale", name.trim_end_matches("weight")));
        }
        Ok(stored)
    }

    fn take_unscaled(
        &mut self,
        name: &str,
        fits: impl Fn(&[usize]) -> bool,
        expected: &str,
    ) -> Result<Stored, ModelError> {
        let wrong = |cause: String| ModelError::Tensor { name: name.into(), cause };
        let info = self.unused.remove(name).ok_or_else(|| wrong("is missing".into()))?;
        let storage = match &info.dtype {
            Dtype::Bf16 => Storage::Bf16,
            Dtype::F16 => Storage::F16,
            Dtype::F32 => Storage::F32,
            Dtype::Other(name) if name == "F8_E4M3" => Storage::Fp8,
            other => return Err(ModelError::Unsupported(format!("the storage type {other:?} of the tensor {name:?}"))),
        };
        if !fits(&info.shape) {
            return Err(wrong(format!("has the shape {:?}, where {expected} is expected", info.shape)));
        }
        if let Some(survey) = &mut self.survey {
            survey.insert(name.into(), info.clone());
        }
        let (rows, columns) = (info.shape.first().copied().unwrap_or(1), info.shape.iter().skip(1).product());
        Ok(Stored { info, storage, rows, columns, scale: None })
    }

    /// Returns the writer with its storage type, which is `f32` if the parts differ, and the rows in a slice. A survey
    /// leaves the parts no rows.
    fn writer(&self, parts: &mut [Stored]) -> (WeightWriter, Storage, usize) {
        parts.iter_mut().filter(|_| self.is_survey()).for_each(|part| part.rows = 0);
        let Stored { storage, columns, .. } = parts[0];
        let storage = if parts.iter().all(|part| part.storage == storage) { storage } else { Storage::F32 };
        let writer = WeightWriter::new(self.device, parts.iter().map(|part| part.rows).sum(), columns, storage);
        (writer, storage, (SLICE_BYTES / storage.row_bytes(columns)).max(1))
    }

    /// Reads rows as `storage`, which is the tensor's own type or `f32`.
    async fn read(
        &mut self,
        stored: &Stored,
        first: usize,
        count: usize,
        storage: Storage,
    ) -> Result<Vec<u8>, ModelError> {
        if self.is_survey() {
            return Ok(vec![0; count * storage.row_bytes(stored.columns)]);
        }
        let row_bytes = stored.columns * stored.storage.size();
        let (offset, length) = (first as u64 * row_bytes as u64, count * row_bytes);
        let start = stored.info.offset + offset;
        let bytes = match &self.ahead {
            Some((span, data))
                if span.file == stored.info.file && (span.offset..span.offset + span.bytes).contains(&start) =>
            {
                data[(start - span.offset) as usize..][..length].to_vec()
            }
            _ => self.checkpoint.read(&stored.info, offset, length).await?,
        };
        self.advance(length as u64);
        Ok(match (storage == stored.storage, stored.scale) {
            (true, None) => bytes,
            (true, Some(scale)) => {
                let scale = scale.to_le_bytes();
                bytes.chunks(row_bytes).flat_map(|row| [row, &scale]).collect::<Vec<_>>().concat()
            }
            (false, scale) => {
                let values = stored.storage.to_f32(&bytes).into_iter();
                values.flat_map(|value| (value * scale.unwrap_or(1.0)).to_le_bytes()).collect()
            }
        })
    }

    fn advance(&mut self, bytes: u64) {
        self.done += bytes;
        (self.progress)(self.done, self.total);
    }

    /// Without a wait now and then, the driver would hold a staging copy of the whole model.
    async fn append(&mut self, writer: &mut WeightWriter, rows: &[u8]) -> Result<(), ModelError> {
        writer.append(rows);
        self.queued += rows.len();
        if self.queued >= SLICE_BYTES {
            self.queued = 0;
            self.device.finish().await?;
            yield_now().await;
        }
        Ok(())
    }
}
