//! How much a request may bring.

mod json;

use ocellus_media::MediaLimits;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::constraint::{DEEPEST_SCHEMA, is_within_depth};
use crate::{Error, Message, Options, Part, Request};
pub use json::parse_json;

const MILLION: u64 = 1_000_000;

/// The most that one request may bring. Past a limit it is refused with the code "limit_exceeded".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Limits {
    /// The size of a picture, or of a video's frame.
    pub megapixels: u64,
    /// The length of a recording.
    pub audio_seconds: u64,
    /// The length of a video.
    pub video_seconds: u64,
    /// The images, recordings and videos of all messages.
    pub media_count: u64,
    /// One attached file or URL that is read whole.
    pub file_megabytes: u64,
    /// The pixels of all images and the samples of all recordings, once decoded.
    pub decoded_megabytes: u64,
    /// The text of all messages, the body of a request to the server, or a row of a batch.
    pub request_megabytes: u64,
    /// The levels of a JSON schema, through its references too.
    pub schema_depth: u64,
    /// The sequences of one request: num_beams, or num_return_sequences.
    pub beams: u64,
    /// The tokens of prompt and answer. The model's positions and the device's buffers bound them too.
    pub context: u64,
}

impl Default for Limits {
    fn default() -> Self {
        let MediaLimits { megapixels, audio_seconds, video_seconds } = MediaLimits::default();
        Self {
            megapixels,
            audio_seconds,
            video_seconds,
            media_count: 1000,
            file_megabytes: 1000,
            decoded_megabytes: 3000,
            request_megabytes: 128,
            schema_depth: 128,
            beams: 64,
            context: 1 << 20,
        }
    }
}

impl Limits {
    /// Each limit's name and value.
    pub fn entries(mut self) -> [(&'static str, u64); 10] {
        self.fields().map(|(name, value)| (name, *value))
    }

    fn fields(&mut self) -> [(&'static str, &mut u64); 10] {
        [
            ("megapixels", &mut self.megapixels),
            ("audio_seconds", &mut self.audio_seconds),
            ("video_seconds", &mut self.video_seconds),
            ("media_count", &mut self.media_count),
            ("file_megabytes", &mut self.file_megabytes),
            ("decoded_megabytes", &mut self.decoded_megabytes),
            ("request_megabytes", &mut self.request_megabytes),
            ("schema_depth", &mut self.schema_depth),
            ("beams", &mut self.beams),
            ("context", &mut self.context),
        ]
    }

    /// Sets a limit by its name. `null` leaves it as it is.
    pub fn set(&mut self, name: &str, value: &Value) -> Result<(), Error> {
        let (names, mut changed) = (self.entries().map(|(name, _)| name), *self);
        let Some((name, field)) = changed.fields().into_iter().find(|(known, _)| *known == name) else {
            let hint = crate::nearest(name, names).map(|near| format!("; did you mean {near}?")).unwrap_or_default();
            let range = format!("one of {}{hint}", names.join(", "));
            return Err(Error::invalid_option("the limit's name", format!("{name:?}"), range));
        };
        if !value.is_null() {
            *field = value.as_u64().ok_or_else(|| Error::invalid_option(name, value, "a whole number"))?;
        }
        changed.validate().map(|()| *self = changed)
    }

    /// Refuses limits that no request could meet, and a depth that the stack could not hold.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        for (name, value) in
            [("request_megabytes", self.request_megabytes), ("beams", self.beams), ("context", self.context)]
        {
            Error::check_option(name, Some(value), |value| value > 0, "at least 1")?;
        }
        let range = format!("at most {DEEPEST_SCHEMA}");
        Error::check_option("schema_depth", Some(self.schema_depth), |depth| depth <= DEEPEST_SCHEMA as u64, &range)
    }

    /// What the constructors of media take, such as [`Image::decode_within`](crate::Image::decode_within).
    pub fn media(&self) -> MediaLimits {
        MediaLimits {
            megapixels: self.megapixels,
            audio_seconds: self.audio_seconds,
            video_seconds: self.video_seconds,
        }
    }

    /// Refuses a request that is past a limit, as far as that can be told without a model. Generation checks too.
    pub fn check(&self, request: &Request) -> Result<(), Error> {
        let inherited = request.config.as_ref().map(|config| request.options.over(&config.options));
        self.check_options(inherited.as_ref().unwrap_or(&request.options))?;
        self.check_messages(&request.messages)
    }

    /// For asking before any of them is read.
    pub fn check_media_count(&self, count: usize) -> Result<(), Error> {
        within("media_count", self.media_count, count as u64, || {
            format!("the request has {count} images, recordings and videos")
        })
    }

    /// For asking after each part is decoded, with the sum of [`Part::decoded_bytes`] so far.
    pub fn check_decoded(&self, bytes: u64) -> Result<(), Error> {
        let megabytes = bytes.div_ceil(MILLION);
        within("decoded_megabytes", self.decoded_megabytes, megabytes, || {
            format!("decoded, the media take {megabytes} MB or more")
        })
    }

    /// `request_megabytes` in bytes.
    pub fn request_bytes(&self) -> u64 {
        self.request_megabytes.saturating_mul(MILLION)
    }

    /// For asking with the bytes of a request that have come so far.
    pub fn check_request(&self, bytes: usize) -> Result<(), Error> {
        let megabytes = (bytes as u64).div_ceil(MILLION);
        within("request_megabytes", self.request_megabytes, megabytes, || {
            format!("the request takes {megabytes} MB or more")
        })
    }

    pub(crate) fn check_options(&self, options: &Options) -> Result<(), Error> {
        for (name, count) in [("num_beams", options.num_beams), ("num_return_sequences", options.num_return_sequences)]
        {
            let count = count.unwrap_or(1);
            within("beams", self.beams, count as u64, || format!("{name} is {count}"))?;
        }
        // At the ceiling there is nothing to raise, and compiling the schema says so.
        let (limit, can_rise) = (self.schema_depth, self.schema_depth < DEEPEST_SCHEMA as u64);
        if can_rise && options.json_schema.as_ref().is_some_and(|schema| !is_within_depth(schema, limit as usize)) {
            let found = format!("with its references, the JSON schema is more than {limit} levels deep");
            return Err(Error::LimitExceeded { name: "schema_depth", found, limit });
        }
        Ok(())
    }

    /// Media may have been decoded under other limits, or made from pixels and samples.
    pub(crate) fn check_messages(&self, messages: &[Message]) -> Result<(), Error> {
        let parts = || messages.iter().flat_map(|message| &message.parts);
        self.check_media_count(parts().filter(|part| part.as_text().is_none()).count())?;
        self.check_request(parts().filter_map(Part::as_text).map(str::len).sum())?;
        parts().try_for_each(|part| self.check_part(part))?;
        self.check_decoded(parts().map(Part::decoded_bytes).sum())
    }

    fn check_part(&self, part: &Part) -> Result<(), Error> {
        let area = |what: &str, [width, height]: [usize; 2]| {
            let megapixels = (width as u64 * height as u64).div_ceil(MILLION);
            within("megapixels", self.megapixels, megapixels, || format!("{what} has {width} x {height} pixels"))
        };
        let length = |name: &'static str, limit: u64, what: &str, seconds: f64| {
            within(name, limit, seconds.ceil() as u64, || format!("{what} lasts {seconds:.2} seconds"))
        };
        match part {
            Part::Text(_) => Ok(()),
            Part::Image(image) => area("an image", [image.width(), image.height()]),
            Part::Audio(audio) => length("audio_seconds", self.audio_seconds, "a recording", audio.seconds()),
            Part::Video(video) => {
                area("a video's frame", video.size())?;
                // To the start of the last frame, so that a rounded rate cannot tip it over.
                let seconds =
                    video.frame_rate().map_or(0.0, |rate| video.frame_count().saturating_sub(1) as f64 / rate);
                length("video_seconds", self.video_seconds, "a video", seconds)
            }
        }
    }
}

fn within(name: &'static str, limit: u64, value: u64, found: impl FnOnce() -> String) -> Result<(), Error> {
    if value <= limit { Ok(()) } else { Err(Error::LimitExceeded { name, found: found(), limit }) }
}

/// What an object leaves out has its default.
impl<'de> Deserialize<'de> for Limits {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut limits = Self::default();
        for (name, value) in Map::<String, Value>::deserialize(deserializer)? {
            limits.set(&name, &value).map_err(serde::de::Error::custom)?;
        }
        Ok(limits)
    }
}
