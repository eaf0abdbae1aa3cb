//! Llama, and the text models that share its layout, such as SmolLM2.

use super::Parts;
use crate::decoder::DecoderSettings;
use crate::{Decoder, ModelError, Network};

pub async fn load(parts: Parts<'_>) -> Result<Network, ModelError> {
    let settings = DecoderSettings::llama(parts.config)?;
    let mut weights = parts.weights().await?;
    let decoder = Decoder::load(&mut weights, "model", settings).await?;
    weights.finish().await?;
    Ok(Network { decoder, vision: None })
}
