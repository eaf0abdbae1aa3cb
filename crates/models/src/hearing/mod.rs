//! What families that hear have in common: the seam to the generation loop, and the front of a conformer.

mod subsampling;

use ocellus_media::{Audio, MelSettings};

use crate::config::require;
use crate::{Adaptation, ModelError, Tower};
pub(crate) use subsampling::{HALVING, Halving, Subsampling, causal};

/// What an audio tower encodes at a time.
#[derive(Clone, Debug, PartialEq)]
pub struct Sound {
    /// The recording.
    pub audio: Audio,
    /// The request has images too, for which a family may have another projector.
    pub beside_images: bool,
}

/// A family's rules for recordings.
#[derive(Clone, Debug)]
pub struct Listening {
    pub(crate) mel: MelSettings,
    /// The frames of features that become one embedding.
    pub(crate) reduction: usize,
    /// The most seconds that the tower takes, if it has a limit.
    pub(crate) longest: Option<f64>,
    /// The text before the placeholders, one of them, and the text after.
    pub(crate) markup: [String; 3],
}

impl Listening {
    /// The text that replaces a recording's placeholder, and how many embeddings go in it.
    pub fn prepare(&self, audio: &Audio) -> Result<(String, usize), ModelError> {
        let (seconds, tokens) = (audio.seconds(), self.tokens(audio));
        if let Some(limit) = self.longest.filter(|&limit| seconds > limit) {
            return Err(ModelError::AudioTooLong { seconds, limit });
        }
        if tokens == 0 {
            let milliseconds = seconds * 1000.0;
            return Err(ModelError::Input(format!(
                "the audio lasts {milliseconds:.1} ms, which is too short to hear anything in; give a longer recording"
            )));
        }
        let [opening, placeholder, closing] = &self.markup;
        Ok((format!("{opening}{}{closing}", placeholder.repeat(tokens)), tokens))
    }

    pub(crate) fn tokens(&self, audio: &Audio) -> usize {
        self.mel.frames(audio.samples().len()).div_ceil(self.reduction)
    }

    /// Refuses features that cannot be computed, or are for another sample rate.
    pub(crate) fn check(&self, file: &'static str, sampling_rate: u32) -> Result<(), ModelError> {
        require(file, sampling_rate == Audio::SAMPLE_RATE, "its sampling_rate is not 16000")?;
        self.mel.validate().map_err(|error| ModelError::Config { file, cause: error.to_string() })
    }
}

/// A model's ears.
pub struct Hearing {
    /// From a recording to its text.
    pub listening: Listening,
    /// From a recording to the decoder's embeddings.
    pub tower: Tower<Sound>,
    /// What the decoder needs for them.
    pub adaptation: Adaptation,
}
