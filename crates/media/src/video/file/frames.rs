//! Reads chosen frames from ffmpeg.

use std::ffi::OsString;
use std::io::Read;

use image::{DynamicImage, RgbImage, RgbaImage};

use super::probe::STREAM;
use super::selection::Selection;
use super::{VideoFile, damaged};
use crate::ffmpeg::Program;
use crate::pixels::CHANNELS;
use crate::{Image, MediaError, flatten};

impl VideoFile {
    /// `indices` must ascend.
    pub(in crate::video) fn for_each_frame(
        &self,
        indices: &[usize],
        visit: &mut dyn FnMut(&Image),
    ) -> Result<(), MediaError> {
        let Some(&last) = indices.last() else { return Ok(()) };
        // ffmpeg 5.1 restarts `select`'s count whenever the matrix changes, so there it must leave out no frame.
        let selection = if self.stream.matrix_varies { Selection::up_to(last) } else { Selection::covering(indices) };
        let mut ffmpeg = Program::start("ffmpeg", self.arguments(&selection))?;
        let mut wanted = indices.iter().peekable();
        for index in selection.frames() {
            let Some(mut picture) = self.read_frame(&mut ffmpeg) else {
                return Err(ffmpeg.finish().into_error(&format!("it ends before frame {index}"), damaged));
            };
            if wanted.peek() == Some(&&index) {
                picture.apply_orientation(self.stream.orientation);
                let [width, height] = self.upright_size();
                let frame = Image::from_rgb(width, height, flatten::to_rgb(picture))?;
                while wanted.next_if_eq(&&index).is_some() {
                    visit(&frame);
                }
            }
        }
        Ok(())
    }

    fn arguments(&self, selection: &Selection) -> Vec<OsString> {
        let [width, height] = self.stream.stored_size;
        let format = if self.stream.has_alpha { "rgba" } else { "rgb24" };
        // PyAV converts with the bilinear filter.
        let filters =
            format!("select='{}',scale={width}:{height}:flags=bilinear,format={format}", selection.expression());
        let (stream, count) = (format!("0:{STREAM}"), selection.frames().count().to_string());
        // Rebuilding the filters at a change of size would restart `select`'s count. ffmpeg's own rotation cannot take
        // such a change, so frames are turned here.
        let before = ["-nostdin", "-reinit_filter", "0", "-noautorotate"];
        let after = ["-map", &stream, "-vf", &filters, "-fps_mode", "passthrough", "-frames:v", &count];
        // More threads for the output would only queue more frames.
        let output = ["-threads", "1", "-f", "rawvideo", "pipe:1"];
        let before = before.into_iter().map(OsString::from);
        before.chain(self.input.arguments()).chain(after.into_iter().chain(output).map(OsString::from)).collect()
    }

    fn read_frame(&self, ffmpeg: &mut Program) -> Option<DynamicImage> {
        let [width, height] = self.stream.stored_size;
        let mut bytes = vec![0; width * height * (CHANNELS + usize::from(self.stream.has_alpha))];
        ffmpeg.read_exact(&mut bytes).ok()?;
        let (width, height) = (width.try_into().ok()?, height.try_into().ok()?);
        if self.stream.has_alpha {
            RgbaImage::from_raw(width, height, bytes).map(DynamicImage::from)
        } else {
            RgbImage::from_raw(width, height, bytes).map(DynamicImage::from)
        }
    }
}
