//! The first sound track of an M4A, MP4 or MOV file.

mod movie;
mod places;

use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::{CODEC_ID_AAC, CODEC_ID_ALAC};
use symphonia::core::formats::FormatReader;
use symphonia::default::formats::IsoMp4Reader;

use self::movie::{Movie, rescale};
use super::packets::Decoder;
use super::{Mixer, Source, ends_early, from_io, from_symphonia, seekable};
use crate::{MediaError, framing};

/// The profiles and layouts that symphonia lacks.
const RICH_AAC: &str = "HE-AAC or surround AAC";

pub(super) fn decode(source: &mut impl Source, length: u64, mixer: &mut Mixer) -> Result<(), MediaError> {
    if framing::quicktime_ends_early(source, length).map_err(from_io)? {
        return Err(ends_early());
    }
    let movie = Movie::read(source, length)?;
    let (id, codec) = movie.sound().ok_or(MediaError::NoAudioStream)?;
    let format = match &codec {
        b"Opus" => "Opus",
        b"ac-3" | b"ec-3" => "AC-3",
        b"samr" | b"sawb" => "AMR",
        _ => "this kind of MP4",
    };
    let foreign = || MediaError::UnsupportedAudio { format };
    // symphonia refuses a file for any box that it does not follow, even in the video track.
    let mut reader = IsoMp4Reader::try_new(seekable(source, length)?, Default::default()).map_err(|_| foreign())?;
    let track = reader.tracks().iter().find(|track| track.id == id).ok_or_else(foreign)?;
    let parameters = track.codec_params.as_ref().and_then(|parameters| parameters.audio()).ok_or_else(foreign)?;
    let ticks = track.time_base.ok_or_else(foreign)?.denom.get();
    let mut decoder = match parameters.codec {
        CODEC_ID_AAC => aac_decoder(parameters, ticks)?,
        CODEC_ID_ALAC => Decoder::new(parameters, format)?,
        _ => return Err(foreign()),
    };
    let rate = decoder.rate().ok_or_else(foreign)?;
    let duration = track.duration.filter(|_| !movie.is_fragmented()).map(|duration| duration.get());
    let frames = duration.map_or(u64::MAX, |duration| rescale(duration, ticks, rate));
    let audible = movie.audible(ticks, rate, frames).ok_or(MediaError::UnsupportedAudio { format: "edited MP4" })?;
    if audible[1] != u64::MAX {
        mixer.admit(audible[1].saturating_sub(audible[0]), Some(rate))?;
    }
    // Where a fragment's tracks follow each other without saying where, symphonia reads the wrong bytes.
    let may_be_misread = movie.is_fragmented() && reader.tracks().len() > 1;
    let explain =
        |error| if may_be_misread { MediaError::UnsupportedAudio { format: "fragmented MP4" } } else { error };
    let mut reached = 0;
    while let Some(packet) = reader.next_packet().map_err(from_symphonia(format))? {
        if packet.track_id == id {
            let time = packet.pts.get().max(0).cast_unsigned();
            decoder.decode(&packet).map_err(explain)?.mix_part(rescale(time, ticks, rate), audible, mixer)?;
            reached = time.saturating_add(packet.dur.get());
        }
    }
    if duration.is_some_and(|duration| reached < duration) { Err(ends_early()) } else { Ok(()) }
}

/// HE-AAC is AAC-LC at half the rate, plus data for the upper half of the spectrum. symphonia refuses it only when the
/// configuration begins by saying so, and would otherwise give the lower half alone.
fn aac_decoder(parameters: &AudioCodecParameters, ticks: u32) -> Result<Decoder, MediaError> {
    let decoder = Decoder::new(parameters, RICH_AAC)?;
    let is_extended = matches!(parameters.extra_data.as_deref(), Some([_, _, 0x56, 0xe5, 0x80..=0xff, ..]));
    let is_halved =
        [parameters.sample_rate, Some(ticks)].iter().any(|rate| rate.map(|rate| rate / 2) == decoder.rate());
    if is_extended || is_halved { Err(MediaError::UnsupportedAudio { format: RICH_AAC }) } else { Ok(decoder) }
}
