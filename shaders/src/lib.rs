//! The operations that Ocellus's models are made of.
//!
//! Each takes and returns burn tensors. On a GPU it launches a cubecl kernel. Beside the kernel stands its definition in
//! plain burn, which is the kernel's test oracle and, unless the operation has a Rust kernel too, the CPU path.
//!
//! Activations are contiguous `f32` matrices with one row a token. An operation panics on mismatched shapes: they are
//! a fault in the calling model, which checks a checkpoint's shapes when it loads.

mod activation;
mod affine;
mod attention;
mod block;
mod cache_rows;
pub mod checks;
mod convolve;
mod copy;
mod cpu;
mod cursor;
mod device;
mod embed;
mod error;
mod gather;
mod kernel;
mod limit;
mod linear;
mod noise;
mod norm;
mod penalty;
mod quantize;
mod rotary;
mod sample;
mod speed;
mod storage;
mod team;
mod unpack;
mod unpack_affine;
mod weight;

pub use activation::Activation;
pub use affine::{Affine, Scales};
pub use attention::{
    Heads, KeysAndValues, MAX_WINDOWS, OffsetBias, attention, biased_attention, channel_attention, cross_attention,
    decode_attention, window_attention,
};
pub use block::copy_block;
pub use cache_rows::CacheRows;
pub use convolve::{Convolution, Sweep, convolve};
pub use copy::copy_rows;
pub use cursor::Cursor;
#[cfg(not(target_family = "wasm"))]
pub use device::{Adapter, adapters};
pub use device::{Backlog, Device, DeviceChoice, KernelClass, Measured, Meter, Recording, Traffic, Work};
pub use embed::{Aliases, Lookup, add_positions, embed};
pub use error::DeviceError;
pub use gather::{gather_rows, select_padded_rows, select_rows};
pub use limit::{Limit, clamp};
pub use linear::{Fused, Operand, linear};
pub use norm::{Norm, NormSteps, normalize, normalize_with};
pub use penalty::penalize_repeats;
pub use quantize::quantize;
pub use rotary::{Rotary, RotaryTable, rotate_and_cache};
pub use sample::{NO_TOKEN, Sampling, choose_tokens, gumbel_noise};
pub use speed::Rates;
pub use storage::Storage;
pub use weight::{Weight, WeightWriter};
