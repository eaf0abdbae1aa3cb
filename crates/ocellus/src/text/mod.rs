//! Between text and tokens, by the checkpoint's own tokenizer and chat template.

mod bounds;
mod detokenizer;
mod meter;
mod shield;
mod soundness;
mod template;
mod tojson;
mod tokenizer;
mod transcript;

pub use detokenizer::Detokenizer;
pub use shield::Shield;
pub use template::ChatTemplate;
pub use tokenizer::Tokenizer;
pub use transcript::{StopWords, Transcript};
