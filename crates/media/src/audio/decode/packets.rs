//! Turns one track's packets into samples.

use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia::core::formats::{FormatReader, Track, TrackType};
use symphonia::core::packet::Packet;

use super::{Mixer, damaged, from_symphonia};
use crate::MediaError;

/// The first sound track, and how it is coded.
pub(super) fn sound_track(reader: &dyn FormatReader) -> Option<(&Track, &AudioCodecParameters)> {
    let track = reader.first_track(TrackType::Audio)?;
    Some((track, track.codec_params.as_ref()?.audio()?))
}

pub(super) struct Decoder {
    codec: Box<dyn AudioDecoder>,
    /// What a refusal calls this sound.
    format: &'static str,
    samples: Vec<f32>,
}

/// The interleaved samples of one packet.
pub(super) struct Block<'a> {
    samples: &'a [f32],
    rate: u32,
    channels: usize,
}

impl Decoder {
    pub(super) fn new(parameters: &AudioCodecParameters, format: &'static str) -> Result<Decoder, MediaError> {
        let options = AudioDecoderOptions::default().verify(parameters.verification_check.is_some());
        let codec = symphonia::default::get_codecs().make_audio_decoder(parameters, &options);
        Ok(Decoder { codec: codec.map_err(from_symphonia(format))?, format, samples: Vec::new() })
    }

    /// The rate that the codec gives, which need not be the one that the container states.
    pub(super) fn rate(&self) -> Option<u32> {
        self.codec.codec_params().sample_rate
    }

    pub(super) fn decode(&mut self, packet: &Packet) -> Result<Block<'_>, MediaError> {
        let buffer = self.codec.decode(packet).map_err(from_symphonia(self.format))?;
        let (rate, channels) = (buffer.spec().rate(), buffer.spec().channels().count());
        if channels == 0 {
            return Err(damaged("it has no channels"));
        }
        buffer.copy_to_vec_interleaved(&mut self.samples);
        Ok(Block { samples: &self.samples, rate, channels })
    }

    /// Compares all that was decoded with the file's checksum, if it has one.
    pub(super) fn verify(mut self) -> Result<(), MediaError> {
        match self.codec.finalize().verify_ok {
            Some(false) => Err(damaged("the samples do not match their checksum")),
            _ => Ok(()),
        }
    }
}

impl Block<'_> {
    /// The samples in each channel.
    pub(super) fn frames(&self) -> u64 {
        (self.samples.len() / self.channels) as u64
    }

    pub(super) fn mix(&self, mixer: &mut Mixer) -> Result<(), MediaError> {
        mixer.push(self.samples, self.rate, self.channels)
    }

    /// Mixes the frames that lie from `start` to `end` in a track where this block's first is at `position`.
    pub(super) fn mix_part(&self, position: u64, [start, end]: [u64; 2], mixer: &mut Mixer) -> Result<(), MediaError> {
        let offset = |frame: u64| frame.saturating_sub(position).min(self.frames()) as usize * self.channels;
        mixer.push(&self.samples[offset(start.min(end))..offset(end)], self.rate, self.channels)
    }
}
