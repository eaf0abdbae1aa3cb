//! Streams a checkpoint's tensors to the device by name, checking each one's shape and that none is left over.

mod deferred;
mod finite;
mod inventory;
mod quantized;
mod stored;
mod table;
mod tuned;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures_lite::future::yield_now;
use ocellus_checkpoint::{Checkpoint, Shareable, TensorInfo};
use ocellus_shaders::{Backlog, Convolution, Device, Norm, Storage, Sweep, Weight, WeightWriter};

use crate::{ModelError, Tuning, peft};
pub use deferred::Deferred;
pub use inventory::Inventory;
pub use quantized::Quantized;
use stored::{Reader, Stored, reorder};
pub use table::RowTable;
pub use tuned::Factors;

/// Is told how many bytes of weights have reached the device, and of how many.
pub trait Progress: Fn(u64, u64) + Shareable {}

impl<F: Fn(u64, u64) + Shareable> Progress for F {}

/// The most that is read at once, and that is queued for the device before waiting for it.
const SLICE_BYTES: usize = 16 << 20;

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
    /// The tensors that are being taken are a tower's or an adapter's.
    deferring: bool,
    inventory: Option<&'a Mutex<Inventory>>,
    tuning: Option<Arc<Tuning>>,
    done: u64,
    total: u64,
    queued: usize,
    backlog: Backlog,
}

impl<'a> Weights<'a> {
    pub fn of(
        checkpoint: &'a Arc<Checkpoint>,
        mut unused: BTreeMap<String, TensorInfo>,
        device: &'a Device,
        progress: &'a dyn Progress,
        tuning: Option<Arc<Tuning>>,
    ) -> Self {
        // Old checkpoints store the rotary frequencies, which transformers recomputes too.
        unused.retain(|name, _| !name.ends_with("rotary_emb.inv_freq"));
        let total = unused.values().map(|info| info.bytes).sum();
        Self {
            checkpoint,
            device,
            progress,
            unused,
            ahead: None,
            survey: None,
            deferring: false,
            inventory: None,
            tuning,
            done: 0,
            total,
            queued: 0,
            backlog: Backlog::default(),
        }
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

    /// Has the driver compile the kernels that `work` launches, each while a slice of weights is read.
    pub fn compile_meanwhile(&self, work: impl FnOnce(&Device)) {
        self.backlog.add(&self.device(), work);
    }

    /// Adds the tensors of a further file, under new names.
    pub fn extend(&mut self, tensors: impl IntoIterator<Item = (String, TensorInfo)>) {
        for (name, info) in tensors {
            self.total += info.bytes;
            self.record(|inventory| inventory.further.push(info.clone()));
            self.unused.insert(name, info);
        }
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
        self.tuning.iter().for_each(|tuning| tuning.excuse(|layer| peft::key(layer).starts_with(&peft::key(start))));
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
        let values = self.ingredient(name, shape).await?;
        self.count(4 * values.len() as u64);
        Ok(values)
    }

    /// The same, of one that does not itself go to the device.
    pub async fn ingredient(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>, ModelError> {
        let stored = self.take(name, shape)?;
        Ok(Storage::F32.to_f32(&self.read(&stored, 0, stored.rows, Storage::F32).await?, stored.columns))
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
            self.total += repeated.as_ref().map_or(0, |part| part.rows as u64 * part.row_bytes());
            parts.push(if let Some(part) = repeated { part } else { self.take_matrix(name, shape)? });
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
        let mut stored = self.take(name, &[2, rows, columns])?;
        (stored.rows, stored.columns) = (2 * rows, columns);
        self.stack(vec![stored]).await
    }

    fn take_matrix(&mut self, name: &str, shape: &[usize]) -> Result<Stored, ModelError> {
        self.take(name, shape).inspect(|stored| self.offer(name, stored))
    }

    async fn stack(&mut self, mut parts: Vec<Stored>) -> Result<Weight, ModelError> {
        let (mut writer, storage, slice_rows) = self.writer(&mut parts, None);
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
        let mut stored = self.take(name, shape)?;
        // Another order would tear the groups of a quantised row apart.
        let least = stored.storage.affine().map(|_| Storage::F32);
        let (mut writer, storage, slice_rows) = self.writer(std::slice::from_mut(&mut stored), least);
        for first in (0..stored.rows).step_by(slice_rows) {
            let mut rows = self.read(&stored, first, slice_rows.min(stored.rows - first), storage).await?;
            reorder(&mut rows, storage.row_bytes(stored.columns), storage.bits() / 8, stored.columns, &source);
            self.append(&mut writer, &rows).await?;
        }
        Ok(writer.finish())
    }

    /// The transpose of a small matrix of this shape, in `f32`.
    pub async fn transposed(&mut self, name: &str, [rows, columns]: [usize; 2]) -> Result<Weight, ModelError> {
        let values = self.ingredient(name, &[rows, columns]).await?;
        self.matrix_of((0..values.len()).map(|at| values[at % rows * columns + at / rows]).collect(), rows).await
    }

    /// A matrix of values that the host has worked out.
    pub async fn matrix_of(&mut self, mut values: Vec<f32>, columns: usize) -> Result<Weight, ModelError> {
        self.count((values.len() / columns * Storage::F32.padded_row_bytes(columns)) as u64);
        values.retain(|_| !self.is_survey());
        let mut writer = WeightWriter::new(self.device, values.len() / columns, columns, Storage::F32);
        self.append(&mut writer, &values.into_iter().flat_map(f32::to_le_bytes).collect::<Vec<u8>>()).await?;
        Ok(writer.finish())
    }

    /// One matrix whose rows alternate between those of two tensors of this shape, or of the halves of one. The gate's lead.
    pub async fn interleaved(&mut self, names: &[String], shape: &[usize], gate: Gate) -> Result<Weight, ModelError> {
        let first = self.take_matrix(&names[0], shape)?;
        let mut parts = match names.get(1) {
            Some(second) => [first, self.take_matrix(second, shape)?],
            None => first.halves(),
        };
        if gate == Gate::Second {
            parts.reverse();
        }
        let (mut writer, storage, slice_rows) = self.writer(&mut parts, None);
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
        if let Some((name, info)) = self.unused.into_iter().next() {
            let cause = format!("is in {} but has no place in the model", info.file);
            return Err(ModelError::Tensor { name, cause });
        }
        Ok(self.device.finish().await?)
    }

    /// Returns the writer with its storage type, which holds all the parts without loss, and the rows in a slice. A survey
    /// leaves the parts no rows.
    fn writer(&mut self, parts: &mut [Stored], least: Option<Storage>) -> (WeightWriter, Storage, usize) {
        let wider = |one: Storage, other: Storage| match (one, other) {
            (Storage::Affine(one), Storage::Affine(other)) => Storage::Affine(one.widest(other)),
            _ if one == other => one,
            _ => Storage::F32,
        };
        let (storage, columns) =
            (parts.iter().map(|part| part.storage).chain(least).fold(parts[0].storage, wider), parts[0].columns);
        let rows = |parts: &[Stored]| parts.iter().map(|part| part.rows).sum::<usize>();
        self.count(rows(parts) as u64 * storage.padded_row_bytes(columns) as u64);
        parts.iter_mut().filter(|_| self.is_survey()).for_each(|part| part.rows = 0);
        let writer = WeightWriter::new(self.device, rows(parts), columns, storage);
        (writer, storage, (SLICE_BYTES / storage.row_bytes(columns)).max(1))
    }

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
        let reader = Reader { checkpoint: self.checkpoint, ahead: self.ahead.as_ref() };
        let rows = stored.read(reader, first, count, storage).await?;
        self.advance(count as u64 * stored.row_bytes());
        Ok(rows)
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
            self.backlog.compile_next();
            yield_now().await;
        }
        Ok(())
    }
}
