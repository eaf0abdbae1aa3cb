//! Making tensors on a device, binding them to kernels and reading them back.
//!
//! burn's own constructors pad rows and pick a stream by thread. These keep tensors contiguous and on one stream.

use burn::tensor::{DType, Int, Shape, Tensor, TensorData};
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{CubeBackend, CubeDevice};
use cubecl::bytes::Bytes;
use cubecl::prelude::BufferArg;
use cubecl::server::Handle;

use super::{Device, Mode};
use crate::DeviceError;

/// A float or integer tensor, seen as the buffer behind it.
pub trait Buffer {
    fn cube(&self) -> CubeTensor;
}

impl<const D: usize> Buffer for Tensor<D> {
    fn cube(&self) -> CubeTensor {
        self.clone().try_into_primitive::<CubeBackend>().expect("the tensor is on the GPU")
    }
}

impl<const D: usize> Buffer for Tensor<D, Int> {
    fn cube(&self) -> CubeTensor {
        self.clone().try_into_primitive::<CubeBackend>().expect("the tensor is on the GPU")
    }
}

impl Device {
    /// Uploads `values`, which are in row-major order.
    pub fn floats<const D: usize>(&self, values: Vec<f32>, shape: [usize; D]) -> Tensor<D> {
        assert_eq!(values.len(), shape.iter().product::<usize>());
        match self.gpu {
            Some(_) => self.floats_in(self.upload(bytemuck::cast_slice(&values)), shape),
            None => Tensor::from_data(TensorData::new(values, shape), (&self.burn, DType::F32)),
        }
    }

    /// Uploads 32-bit words, which are in row-major order. burn sees them as signed.
    pub(crate) fn words<const D: usize>(&self, values: Vec<u32>, shape: [usize; D]) -> Tensor<D, Int> {
        assert_eq!(values.len(), shape.iter().product::<usize>());
        match self.gpu {
            Some(_) => self.words_in(self.upload(bytemuck::cast_slice(&values)), shape),
            None => Tensor::from_data(
                TensorData::new(bytemuck::cast_vec::<u32, i32>(values), shape),
                (&self.burn, DType::I32),
            ),
        }
    }

    /// Overwrites a matrix in place, after the work queued so far, so that a recorded step sees the new values.
    pub fn write(&self, values: Vec<f32>, target: &mut Tensor<2>) {
        assert_eq!(values.len(), target.shape().num_elements());
        match self.gpu {
            Some(_) => self.write_words(target, 0, bytemuck::cast_slice(&values).to_vec()),
            None => *target = self.floats(values, target.dims()),
        }
    }

    /// Fails if a matrix of this shape is more than one buffer can hold.
    pub fn check_fits(&self, shape: [usize; 2]) -> Result<(), DeviceError> {
        let bytes = shape[0] as u64 * shape[1] as u64 * 4;
        if bytes <= self.max_buffer() {
            return Ok(());
        }
        let (needed, limit) = (bytes.div_ceil(1 << 20), self.max_buffer() >> 20);
        Err(DeviceError::OutOfMemory(format!("a buffer of {needed} MiB is needed and the GPU allows {limit}")))
    }

    /// A matrix that lives long, such as a cache, in a buffer of exactly its size. Its contents are unspecified.
    pub fn reserve(&self, shape: [usize; 2]) -> Result<Tensor<2>, DeviceError> {
        self.check_fits(shape)?;
        let Some(gpu) = &self.gpu else { return Ok(self.empty(shape)) };
        gpu.reserved.destroy_dropped(gpu);
        let handle = gpu.dedicated(shape[0] * shape[1] * 4);
        if cfg!(target_family = "wasm") {
            gpu.reserved.add(gpu, &handle);
        }
        Ok(self.floats_in(handle, shape))
    }

    /// Reads a tensor as it is after the work queued so far, whatever is queued before the future is awaited.
    pub fn read<const D: usize>(
        &self,
        tensor: &Tensor<D>,
    ) -> impl Future<Output = Result<Vec<f32>, DeviceError>> + use<D> {
        self.read_values(tensor.shape().num_elements(), || tensor.cube(), || crate::cpu::Host::floats(tensor).to_vec())
    }

    pub(crate) fn read_words(
        &self,
        tensor: &Tensor<2, Int>,
    ) -> impl Future<Output = Result<Vec<u32>, DeviceError>> + use<> {
        self.read_values(tensor.shape().num_elements(), || tensor.cube(), || crate::cpu::Host::words(tensor).to_vec())
    }

    fn read_values<T: bytemuck::Pod + Send>(
        &self,
        count: usize,
        on_gpu: impl FnOnce() -> CubeTensor,
        on_cpu: impl FnOnce() -> Vec<T>,
    ) -> std::pin::Pin<Box<dyn Future<Output = Result<Vec<T>, DeviceError>> + Send>> {
        let Some(gpu) = &self.gpu else {
            return Box::pin(std::future::ready(Ok(on_cpu())));
        };
        let pending = gpu.read(on_gpu().handle);
        Box::pin(async move { Ok(bytemuck::pod_collect_to_vec(&pending.await?[..count * size_of::<T>()])) })
    }

    /// The most memory that the GPU's buffers were seen to hold, in bytes; `None` on the CPU.
    pub fn peak_memory(&self) -> Option<u64> {
        self.gpu.as_ref().map(|gpu| gpu.note_memory())
    }

    /// Gives the memory of dropped tensors back to the driver, which otherwise waits for the next allocation.
    pub fn release_unused(&self) {
        if let Some(gpu) = &self.gpu {
            gpu.reserved.destroy_dropped(gpu);
            // A device that cannot do this has failed, and the next read says so.
            let _ = gpu.failure.survive(|| gpu.client().memory_cleanup());
        }
    }

    /// A short-lived matrix for kernels to fill. Its contents are unspecified.
    pub fn empty(&self, shape: [usize; 2]) -> Tensor<2> {
        let Some(gpu) = &self.gpu else { return self.floats(vec![0.0; shape[0] * shape[1]], shape) };
        let bytes = shape[0] * shape[1] * 4;
        let handle = match &self.mode {
            Mode::Guard(guards) => guards.poisoned(gpu, bytes),
            _ => gpu.client().empty(bytes),
        };
        self.floats_in(handle, shape)
    }

    /// A matrix of words for [`Self::write_words`] to fill.
    pub(crate) fn reserve_words(&self, shape: [usize; 2]) -> Tensor<2, Int> {
        let bytes = shape[0] * shape[1] * 4;
        let handle = match &self.mode {
            Mode::Guard(guards) => guards.poisoned(self.gpu(), bytes),
            _ => self.gpu().dedicated(bytes),
        };
        self.words_in(handle, shape)
    }

    /// Overwrites part of a GPU tensor, from the byte `offset` on.
    pub(crate) fn write_words(&self, tensor: &impl Buffer, offset: usize, bytes: Vec<u8>) {
        let handle = tensor.cube().handle;
        let after = handle.size_in_used() - (offset + bytes.len()) as u64;
        self.gpu().client().write(&handle.offset_start(offset as u64).offset_end(after), Bytes::from_bytes_vec(bytes));
    }

    /// Passes a tensor to a kernel.
    pub(crate) fn bind(&self, tensor: &impl Buffer) -> BufferArg {
        let tensor = tensor.cube();
        assert!(tensor.is_contiguous(), "kernels take contiguous tensors");
        if let Mode::Record(tape) = &self.mode {
            tape.keep(tensor.handle.clone());
        }
        // SAFETY: the buffer holds at least the tensor's elements.
        unsafe { BufferArg::from_raw_parts(tensor.handle, tensor.meta.shape().num_elements()) }
    }

    /// Binds an optional input. A kernel that is compiled without it still has the binding, so `stand_in` fills it.
    pub(crate) fn bind_or(&self, tensor: Option<&impl Buffer>, stand_in: &impl Buffer) -> BufferArg {
        tensor.map_or_else(|| self.bind(stand_in), |tensor| self.bind(tensor))
    }

    fn upload(&self, bytes: &[u8]) -> Handle {
        match &self.mode {
            Mode::Guard(guards) => guards.holding(self.gpu(), bytes),
            _ => self.gpu().client().create(Bytes::from_bytes_vec(bytes.to_vec())),
        }
    }

    fn floats_in<const D: usize>(&self, handle: Handle, shape: [usize; D]) -> Tensor<D> {
        Tensor::from_primitive::<CubeBackend>(self.wrap(handle, shape, DType::F32))
    }

    fn words_in<const D: usize>(&self, handle: Handle, shape: [usize; D]) -> Tensor<D, Int> {
        Tensor::from_primitive::<CubeBackend>(self.wrap(handle, shape, DType::I32))
    }

    fn wrap<const D: usize>(&self, handle: Handle, shape: [usize; D], dtype: DType) -> CubeTensor {
        let gpu = self.gpu();
        CubeTensor::new_contiguous(
            gpu.client().clone(),
            CubeDevice::Wgpu(gpu.id.clone()),
            Shape::from(shape),
            handle,
            dtype,
        )
    }
}
