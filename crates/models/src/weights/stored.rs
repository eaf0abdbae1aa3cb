//! A tensor as a checkpoint stores it, with any scales that belong to it, and reading its rows.

use ocellus_checkpoint::{Checkpoint, CheckpointError, Dtype, TensorInfo};
use ocellus_shaders::{Affine, Scales, Storage};

use super::Weights;
use super::finite::{all_finite, may_be_infinite};
use crate::ModelError;

/// A tensor seen as a matrix, with its first dimension as the rows.
#[derive(Clone)]
pub(super) struct Stored {
    name: String,
    pub info: TensorInfo,
    pub storage: Storage,
    pub rows: usize,
    pub columns: usize,
    /// The scales and the biases of affine rows.
    groups: Option<[TensorInfo; 2]>,
    /// The one number that FP8 values are multiplied by.
    scale: Option<(TensorInfo, Storage)>,
    /// A convolution's input channels, if they are its last dimension, as MLX has them.
    channels_last: Option<usize>,
}

/// Where bytes come from.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub checkpoint: &'a Checkpoint,
    /// A run of small tensors that was read in one go, and its bytes.
    pub ahead: Option<&'a (TensorInfo, Vec<u8>)>,
}

impl Reader<'_> {
    async fn read(self, info: &TensorInfo, offset: u64, length: usize) -> Result<Vec<u8>, CheckpointError> {
        let start = info.offset + offset;
        match self.ahead {
            Some((span, data))
                if span.file == info.file && (span.offset..span.offset + span.bytes).contains(&start) =>
            {
                Ok(data[(start - span.offset) as usize..][..length].to_vec())
            }
            _ => self.checkpoint.read(info, offset, length).await,
        }
    }
}

impl Stored {
    /// A tensor that needs no other: its values are floats of 16 or 32 bits.
    pub fn plain(name: &str, info: TensorInfo) -> Result<Self, ModelError> {
        let storage = match &info.dtype {
            Dtype::Bf16 => Storage::Bf16,
            Dtype::F16 => Storage::F16,
            Dtype::F32 => Storage::F32,
            other => return Err(ModelError::Unsupported(format!("the storage type {other} of the tensor {name:?}"))),
        };
        Ok(Self::new(name, info, storage))
    }

    fn new(name: &str, info: TensorInfo, storage: Storage) -> Self {
        let (rows, columns) = (info.shape.first().copied().unwrap_or(1), info.shape.iter().skip(1).product());
        Self { name: name.into(), info, storage, rows, columns, groups: None, scale: None, channels_last: None }
    }

    /// The tensors that have a run of bytes for each row.
    pub fn by_row(&self) -> impl Iterator<Item = &TensorInfo> {
        [&self.info].into_iter().chain(self.groups.iter().flatten())
    }

    /// All that it is made of.
    pub fn tensors(&self) -> impl Iterator<Item = &TensorInfo> {
        self.by_row().chain(self.scale.iter().map(|(info, _)| info))
    }

    /// The stored bytes of a row.
    pub fn row_bytes(&self) -> u64 {
        self.by_row().map(|info| info.bytes / self.rows as u64).sum()
    }

    pub fn halves(self) -> [Self; 2] {
        [0, 1].map(|index| {
            let half = |info: &TensorInfo| TensorInfo {
                offset: info.offset + index * info.bytes / 2,
                bytes: info.bytes / 2,
                ..info.clone()
            };
            let groups = self.groups.as_ref().map(|groups| groups.each_ref().map(half));
            Self { info: half(&self.info), groups, rows: self.rows / 2, ..self.clone() }
        })
    }

    /// Reads rows as `storage`, which is the tensor's own type, a wider affine one, or `f32`. NaN and infinity are refused.
    pub async fn read(
        &self,
        reader: Reader<'_>,
        first: usize,
        count: usize,
        storage: Storage,
    ) -> Result<Vec<u8>, CheckpointError> {
        let rows = |info: &TensorInfo| {
            let length = info.bytes / self.rows as u64;
            (first as u64 * length, count * length as usize)
        };
        let (offset, length) = rows(&self.info);
        let (mut bytes, row_bytes) = (reader.read(&self.info, offset, length).await?, length / count);
        self.check_finite(reader, &bytes, self.storage)?;
        if let Some(channels) = self.channels_last {
            let (taps, size) = (self.columns / channels, self.storage.bits() / 8);
            reorder(&mut bytes, row_bytes, size, self.columns, |column| column % taps * channels + column / taps);
        }
        if let Some((info, kind)) = &self.scale {
            let scale = reader.read(info, 0, info.bytes as usize).await?;
            self.check_finite(reader, &scale, *kind)?;
            let scale = kind.to_f32(&scale, 1)[0].to_le_bytes();
            bytes = bytes.chunks(row_bytes).flat_map(|row| [row, &scale]).collect::<Vec<_>>().concat();
        }
        if let (Some([scales, biases]), Some(affine)) = (&self.groups, self.storage.affine()) {
            let (offset, length) = rows(scales);
            let (scales, biases) =
                (reader.read(scales, offset, length).await?, reader.read(biases, offset, length).await?);
            let kind = match affine.scales {
                Scales::Bf16 => Storage::Bf16,
                Scales::F16 => Storage::F16,
                _ => Storage::F32,
            };
            self.check_finite(reader, &scales, kind)?;
            self.check_finite(reader, &biases, kind)?;
            let (size, mut whole) = (affine.scales.size(), Vec::with_capacity(bytes.len() + 2 * length));
            let mut pairs = scales.chunks(size).zip(biases.chunks(size));
            for codes in bytes.chunks(row_bytes) {
                whole.extend_from_slice(codes);
                for (scale, bias) in pairs.by_ref().take(self.columns / affine.group) {
                    whole.extend(scale.iter().chain(bias));
                }
            }
            bytes = whole;
        }
        Ok(match (self.storage, storage) {
            (own, wanted) if own == wanted => bytes,
            (Storage::Affine(own), Storage::Affine(wider)) => own.convert(&bytes, self.columns, wider),
            (own, _) => own.to_f32(&bytes, self.columns).into_iter().flat_map(f32::to_le_bytes).collect(),
        })
    }

    pub fn check_finite(&self, reader: Reader<'_>, bytes: &[u8], kind: Storage) -> Result<(), CheckpointError> {
        let is_open_bound = || {
            may_be_infinite(&self.name) && kind != Storage::Fp8 && !kind.to_f32(bytes, 1).into_iter().any(f32::is_nan)
        };
        if all_finite(bytes, kind) || is_open_bound() {
            return Ok(());
        }
        let (model, file) = (reader.checkpoint.name(), self.info.file.clone());
        Err(CheckpointError::NotFinite { model, file, tensor: self.name.clone() })
    }

    /// The values of some rows.
    pub async fn values(&self, reader: Reader<'_>, first: usize, count: usize) -> Result<Vec<f32>, CheckpointError> {
        Ok(self.storage.to_f32(&self.read(reader, first, count, self.storage).await?, self.columns))
    }
}

/// Gives each of the first `columns` of every row, which are of `size` bytes, the value of the column that `source` names.
pub(super) fn reorder(rows: &mut [u8], row_bytes: usize, size: usize, columns: usize, source: impl Fn(usize) -> usize) {
    for row in rows.chunks_mut(row_bytes) {
        let old = row.to_vec();
        for (column, value) in row.chunks_mut(size).take(columns).enumerate() {
            value.copy_from_slice(&old[source(column) * size..][..size]);
        }
    }
}

impl Weights<'_> {
    /// Takes a tensor off the list of the unused, with its scales. `shape` is PyTorch's, of its values.
    pub(super) fn take(&mut self, name: &str, shape: &[usize]) -> Result<Stored, ModelError> {
        let info = self.take_info(name)?;
        if shape.contains(&0) {
            return Err(misshapen(name, &info, "one with values"));
        }
        let mut stored = match &info.dtype {
            Dtype::Other(kind) if kind == "U32" => return self.take_affine(name, info, shape),
            Dtype::Other(kind) if kind == "F8_E4M3" => self.take_fp8(name, info)?,
            _ => Stored::plain(name, info)?,
        };
        match shape {
            _ if stored.info.shape == shape => {}
            &[outputs, channels, ref taps @ ..] if stored.info.shape == [&[outputs], taps, &[channels]].concat() => {
                stored.channels_last = Some(channels);
            }
            _ => return Err(misshapen(name, &stored.info, &format!("{shape:?}"))),
        }
        self.record(|inventory| inventory.taken.push(stored.clone()));
        Ok(stored)
    }

    fn take_fp8(&mut self, name: &str, info: TensorInfo) -> Result<Stored, ModelError> {
        // Despite its name this multiplies. The other scale is for kernels that quantise their inputs too.
        let scale_name = format!("{name}_scale_inv");
        let scale = Stored::plain(&scale_name, self.take_info(&scale_name)?)?;
        if scale.rows * scale.columns != 1 {
            return Err(misshapen(&scale_name, &scale.info, "one number"));
        }
        self.skip(&format!("{}activation_scale", name.trim_end_matches("weight")));
        Ok(Stored { scale: Some((scale.info, scale.storage)), ..Stored::new(name, info, Storage::Fp8) })
    }

    /// The shapes tell the bits and the group, which a config may give wrongly or not at all for a layer.
    fn take_affine(&mut self, name: &str, info: TensorInfo, shape: &[usize]) -> Result<Stored, ModelError> {
        let (&[rows, columns], &[stored_rows, words]) = (shape, &info.shape[..]) else {
            return Err(misshapen(name, &info, &format!("{shape:?}")));
        };
        let bits = words as u64 * 32 / columns as u64;
        if stored_rows != rows || bits * columns as u64 != words as u64 * 32 || !(1..=8).contains(&bits) {
            return Err(misshapen(name, &info, &format!("the packed form of {shape:?}")));
        }
        if bits != 4 && bits != 8 {
            return Err(ModelError::OtherQuantization(format!("MLX quantisation at {bits} bits, as in {name:?},")));
        }
        let [scales_name, biases_name] =
            ["scales", "biases"].map(|part| format!("{}{part}", name.trim_end_matches("weight")));
        let (scales, biases) =
            (Stored::plain(&scales_name, self.take_info(&scales_name)?)?, self.take_info(&biases_name)?);
        let group = columns.checked_div(scales.columns).unwrap_or(0);
        if scales.info.shape != [rows, scales.columns] || group * scales.columns != columns || !group.is_multiple_of(32)
        {
            return Err(misshapen(
                &scales_name,
                &scales.info,
                &format!("one scale for each 32, 64 or 128 of {shape:?}"),
            ));
        }
        if (&biases.shape, &biases.dtype) != (&scales.info.shape, &scales.info.dtype) {
            let cause = "differs from its scales in shape or type".into();
            return Err(ModelError::Tensor { name: biases_name, cause });
        }
        let kind = match scales.storage {
            Storage::Bf16 => Scales::Bf16,
            Storage::F16 => Scales::F16,
            _ => Scales::F32,
        };
        let storage = Storage::Affine(Affine { bits: bits as usize, group, scales: kind });
        let stored = Stored { columns, groups: Some([scales.info, biases]), ..Stored::new(name, info, storage) };
        self.record(|inventory| inventory.taken.push(stored.clone()));
        Ok(stored)
    }

    fn take_info(&mut self, name: &str) -> Result<TensorInfo, ModelError> {
        let missing = || ModelError::Tensor { name: name.into(), cause: "is missing".into() };
        let info = self.unused.remove(name).ok_or_else(missing)?;
        if let Some(survey) = &mut self.survey {
            survey.insert(name.into(), info.clone());
        }
        Ok(info)
    }
}

fn misshapen(name: &str, info: &TensorInfo, expected: &str) -> ModelError {
    ModelError::Tensor {
        name: name.into(),
        cause: format!("has the shape {:?} in {}, where {expected} is expected", info.shape, info.file),
    }
}
