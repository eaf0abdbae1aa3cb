//! What a family gives to the generation loop.

use crate::{Decoder, Vision};

/// A loaded model.
pub struct Network {
    /// The language model.
    pub decoder: Decoder,
    /// Its eyes, if it has any.
    pub vision: Option<Vision>,
}
