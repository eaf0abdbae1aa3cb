//! Why a picture was refused.

/// A picture that cannot be used. Each message is one line that ends with the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MediaError {
    /// The file holds no bytes.
    #[error("the image file is empty; copy or download it again")]
    Empty,

    /// The bytes begin like no format that is known here.
    #[error("not a recognised image; use a JPEG, PNG, WebP, GIF, BMP or TIFF file")]
    UnknownFormat,

    /// The format is recognised, but there is no decoder for it.
    #[error("cannot read {format} files; {remedy}")]
    UnsupportedFormat {
        /// The format's usual name.
        format: &'static str,
        /// How to get a file that can be read.
        remedy: &'static str,
    },

    /// The file uses a part of its format that the decoder lacks.
    #[error("this kind of {format} image is not supported ({cause}); save it as an ordinary PNG or JPEG")]
    UnsupportedVariant {
        /// The format's usual name.
        format: &'static str,
        /// What the decoder reported.
        cause: String,
    },

    /// The file is cut short or corrupt.
    #[error("the {format} image is truncated or damaged ({cause}); copy or export it again")]
    Damaged {
        /// The format's usual name.
        format: &'static str,
        /// What the decoder reported.
        cause: String,
    },

    /// The header declares more pixels than the limit.
    #[error("the image is {width}x{height}, over the limit of {max_megapixels} megapixels; scale it down")]
    TooManyPixels {
        /// The declared width.
        width: usize,
        /// The declared height.
        height: usize,
        /// The limit.
        max_megapixels: usize,
    },

    /// Decoding would allocate more than the limit.
    #[error("the image needs too much memory to decode; scale it down or save it with 8 bits a channel")]
    TooMuchMemory,

    /// The width or the height is zero.
    #[error("the image is {width}x{height}; give one with at least one pixel")]
    NoPixels {
        /// The given width.
        width: usize,
        /// The given height.
        height: usize,
    },

    /// A pixel buffer's length does not fit its stated size.
    #[error("{length} bytes are not a {width}x{height} RGB image; give three bytes a pixel, with no alpha or padding")]
    WrongLength {
        /// The given width.
        width: usize,
        /// The given height.
        height: usize,
        /// The buffer's length in bytes.
        length: usize,
    },
}
