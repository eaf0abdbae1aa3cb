//! What a family gives to the generation loop.

use burn::tensor::Tensor;
use ocellus_checkpoint::{BoxFuture, Shareable};
use ocellus_shaders::{Device, DeviceError};

use crate::{Decoder, Deferred, Hearing, Input, Markup, Vision};

/// A loaded model.
pub struct Network {
    /// The language model.
    pub decoder: Decoder,
    /// How media are written in a prompt, unless it takes text only.
    pub markup: Option<Markup>,
    /// Its eyes, if it has any and they were asked for.
    pub vision: Option<Vision>,
    /// Its ears, likewise.
    pub hearing: Option<Hearing>,
}

impl Network {
    /// Whether the checkpoint has what a kind of input needs.
    pub fn can_take(&self, input: Input) -> bool {
        input == Input::Text || self.markup.as_ref().is_some_and(|markup| markup.placeholder(input).is_some())
    }

    /// What a request needs of the decoder. One adapter serves all of it, and images decide before sounds.
    pub fn adaptation(&self, sees: bool, hears: bool) -> Adaptation {
        let vision = self.vision.as_ref().filter(|_| sees).map(|vision| vision.adaptation);
        vision.or(self.hearing.as_ref().filter(|_| hears).map(|hearing| hearing.adaptation)).unwrap_or_default()
    }
}

/// How the decoder changes for a kind of input.
#[derive(Clone, Copy, Debug, Default)]
pub enum Adaptation {
    /// It does not.
    #[default]
    None,
    /// By its adapter of this number.
    Adapter(usize),
    /// By an adapter in this folder, which the checkpoint lacks.
    Missing(&'static str),
}

/// Turns an input into the decoder's embeddings.
pub trait Encoder<I>: Shareable {
    /// Queues the encoding, and returns the embeddings in consecutive pieces. The future yields as it goes, so that long
    /// work can be dropped.
    fn encode<'a>(&'a self, device: &'a Device, input: &'a I) -> BoxFuture<'a, Result<Vec<Tensor<2>>, DeviceError>>;
}

/// An encoder that goes to the device when a request first needs it.
pub type Tower<I> = Deferred<Box<dyn Encoder<I>>>;
