//! Where each token of a step stands. It lives on the device, so that a recorded step can follow the last unaided.

use burn::tensor::{Int, Tensor};

use crate::cpu::Host;
use crate::{Device, DeviceError};

/// One token of a step: in a prefill the tokens follow one another, and in a decode step each has its own sequence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    /// The token's id.
    pub token: u32,
    /// Its rotary position in time, height and width. Text has the same on all three.
    pub position: [u32; 3],
    /// Which of the cache's sequences it is in.
    pub sequence: u32,
    /// How many tokens of its sequence precede it.
    pub index: u32,
}

// The columns of a cursor's row.
pub(crate) const TOKEN: usize = 0;
pub(crate) const POSITION: usize = 1;
pub(crate) const SEQUENCE: usize = 4;
pub(crate) const INDEX: usize = 5;
pub(crate) const WORDS: usize = 6;

impl Cursor {
    /// Puts cursors on the device, one a row.
    pub fn upload(device: &Device, cursors: &[Self]) -> Tensor<2, Int> {
        device.words(Self::to_words(cursors), [cursors.len(), WORDS])
    }

    /// Overwrites uploaded cursors in place, after the work queued so far, so that a recorded step sees the new ones.
    pub fn write(device: &Device, cursors: &[Self], target: &mut Tensor<2, Int>) {
        assert_eq!(target.dims(), [cursors.len(), WORDS]);
        if device.is_gpu() {
            device.write_words(target, 0, bytemuck::cast_slice(&Self::to_words(cursors)).to_vec());
        } else {
            *target = Self::upload(device, cursors);
        }
    }

    /// Reads cursors as they are after the work queued so far, as [`Device::read`] does.
    pub fn read(
        device: &Device,
        cursors: &Tensor<2, Int>,
    ) -> impl Future<Output = Result<Vec<Self>, DeviceError>> + use<> {
        let pending = device.read_words(cursors);
        async move { Ok(Self::from_words(&pending.await?)) }
    }

    pub(crate) fn on_cpu(cursors: &Tensor<2, Int>) -> Vec<Self> {
        Self::from_words(&Host::words(cursors))
    }

    fn to_words(cursors: &[Self]) -> Vec<u32> {
        let words = cursors.iter().flat_map(|&Self { token, position: [time, height, width], sequence, index }| {
            [token, time, height, width, sequence, index]
        });
        words.collect()
    }

    fn from_words(words: &[u32]) -> Vec<Self> {
        let rows = words.as_chunks::<WORDS>().0.iter();
        rows.map(|&[token, time, height, width, sequence, index]| Self {
            token,
            position: [time, height, width],
            sequence,
            index,
        })
        .collect()
    }
}
