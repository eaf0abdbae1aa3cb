//! The video type.

#[cfg(not(target_family = "wasm"))]
mod file;

use std::sync::Arc;

use crate::{Image, MediaError, MediaLimits};

/// A sequence of upright pictures of one size. It always has at least one frame, and clones share their source.
#[derive(Clone, Debug)]
pub struct Video {
    size: [usize; 2],
    frame_count: usize,
    frame_rate: Option<f64>,
    source: Arc<Source>,
}

#[derive(Debug)]
enum Source {
    Frames(Vec<Image>),
    Pictures(Vec<Vec<u8>>, MediaLimits),
    #[cfg(not(target_family = "wasm"))]
    File(file::VideoFile),
}

impl Video {
    /// Wraps frames that are decoded already. `frame_rate` is in frames a second, where it is known.
    ///
    /// # Errors
    /// If there is no frame, the frames differ in size, or the rate is not finite and positive.
    pub fn from_frames(frames: Vec<Image>, frame_rate: Option<f64>) -> Result<Video, MediaError> {
        let size = frames.first().map(dimensions).ok_or(MediaError::NoFrames)?;
        if let Some((index, found)) = frames.iter().map(dimensions).enumerate().find(|(_, found)| *found != size) {
            return Err(MediaError::MixedFrameSizes { index, found, first: size });
        }
        Self::new(size, frames.len(), frame_rate, Source::Frames(frames))
    }

    /// Wraps a picture file for each frame. Only the first is decoded now, and the others when they are sampled.
    ///
    /// # Errors
    /// If there is no file, the first is no picture, the rate is not finite and positive, or the video is larger than
    /// [`MediaLimits`] allow.
    pub fn from_pictures(files: Vec<Vec<u8>>, frame_rate: Option<f64>) -> Result<Video, MediaError> {
        Self::from_pictures_within(files, frame_rate, MediaLimits::DEFAULT)
    }

    /// [`Video::from_pictures`] with other limits.
    pub fn from_pictures_within(
        files: Vec<Vec<u8>>,
        frame_rate: Option<f64>,
        limits: MediaLimits,
    ) -> Result<Video, MediaError> {
        if let Some(rate) = frame_rate.filter(|rate| *rate > 0.0) {
            limits.check_video(files.len() as f64 / rate)?;
        }
        let size = dimensions(&Image::decode_within(files.first().ok_or(MediaError::NoFrames)?, limits)?);
        Self::new(size, files.len(), frame_rate, Source::Pictures(files, limits))
    }

    fn new(size: [usize; 2], frame_count: usize, frame_rate: Option<f64>, source: Source) -> Result<Video, MediaError> {
        match frame_rate.filter(|rate| !(rate.is_finite() && *rate > 0.0)) {
            Some(rate) => Err(MediaError::BadFrameRate { rate }),
            None => Ok(Video { size, frame_count, frame_rate, source: Arc::new(source) }),
        }
    }

    /// Opens an MP4, MOV, WebM, MKV or GIF file, told apart by its content. `ffmpeg` and `ffprobe`, version 5.1 or
    /// later, must be on `PATH`.
    ///
    /// This blocks for one pass over the file, since only a decoder can count frames exactly. It keeps no pixel: the
    /// file is read again by [`Video::for_each_frame`], and must stay as it is until then.
    ///
    /// Rotation and mirroring tags are applied and transparent pixels are laid on white. Where the size changes within
    /// the file, frames are scaled to the size of the first.
    ///
    /// # Errors
    /// If ffmpeg is missing, or the file is unreadable, of another format, truncated, without moving pictures, or is
    /// larger than [`MediaLimits`] allow.
    #[cfg(not(target_family = "wasm"))]
    pub fn open(path: impl AsRef<std::path::Path>) -> Result<Video, MediaError> {
        Self::open_within(path, MediaLimits::DEFAULT)
    }

    /// [`Video::open`] with other limits.
    #[cfg(not(target_family = "wasm"))]
    pub fn open_within(path: impl AsRef<std::path::Path>, limits: MediaLimits) -> Result<Video, MediaError> {
        let file = file::VideoFile::open(path.as_ref(), limits)?;
        let (size, frame_count, frame_rate) = (file.upright_size(), file.stream.frame_count, file.stream.frame_rate);
        Self::new(size, frame_count, Some(frame_rate), Source::File(file))
    }

    /// The width and height of every frame.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// The number of frames. A frame counts once, however long it is shown.
    pub fn frame_count(&self) -> usize {
        self.frame_count
    }

    /// The average number of frames a second. A file always has one.
    pub fn frame_rate(&self) -> Option<f64> {
        self.frame_rate
    }

    /// Calls `visit` once for each of `indices`, which ascend and may repeat.
    ///
    /// A file is decoded from its start to the last index, and one frame is held at a time.
    ///
    /// # Errors
    /// If an index is out of order or not below [`Video::frame_count`], or a frame cannot be decoded.
    pub fn for_each_frame(&self, indices: &[usize], mut visit: impl FnMut(&Image)) -> Result<(), MediaError> {
        if !indices.is_sorted() {
            return Err(MediaError::FramesOutOfOrder);
        }
        if let Some(&index) = indices.last().filter(|&&index| index >= self.frame_count) {
            return Err(MediaError::NoSuchFrame { index, frame_count: self.frame_count });
        }
        match &*self.source {
            Source::Frames(frames) => indices.iter().for_each(|&index| visit(&frames[index])),
            Source::Pictures(files, limits) => {
                for &index in indices {
                    let frame = Image::decode_within(&files[index], *limits)?;
                    if dimensions(&frame) != self.size {
                        return Err(MediaError::MixedFrameSizes { index, found: dimensions(&frame), first: self.size });
                    }
                    visit(&frame);
                }
            }
            #[cfg(not(target_family = "wasm"))]
            Source::File(file) => file.for_each_frame(indices, &mut visit)?,
        }
        Ok(())
    }
}

fn dimensions(frame: &Image) -> [usize; 2] {
    [frame.width, frame.height]
}
