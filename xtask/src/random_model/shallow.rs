//! Cutting a model down to a layer of each kind, which keeps every shape that its kernels see but the head's.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::expand;
use super::tensors::{self, Tensor};

/// A published vocabulary's head would outweigh a single layer.
pub const VOCABULARY: u64 = 4096;

/// What differs from the published model.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cut {
    /// Values to replace in `config.json`, by JSON pointer.
    config: Map<String, Value>,
    /// The layers to keep, by the end of what precedes their number, where that is more than the first. A tower whose
    /// features come from its last layer but one needs two to run one.
    layers: BTreeMap<String, Vec<u32>>,
    /// New values for the lengths that grow with the number of layers.
    lengths: BTreeMap<u64, u64>,
}

impl Cut {
    pub fn configure(&self, config: &mut Value) -> Result<()> {
        for (pointer, value) in &self.config {
            *config.pointer_mut(pointer).with_context(|| format!("config.json has no {pointer}"))? = value.clone();
        }
        let text = if config.get("text_config").is_some() { "/text_config" } else { "" };
        for key in ["vocab_size", "vocab_size_per_layer_input"] {
            if let Some(size) = config.pointer_mut(&format!("{text}/{key}")) {
                *size = VOCABULARY.into();
            }
        }
        Ok(())
    }

    /// What is left of the published `list`, with the layers numbered from zero.
    pub fn tensors(&self, list: &str, published_vocabulary: u64) -> Result<Vec<Tensor>> {
        let mut lines = Vec::new();
        for line in list.lines() {
            let (Some((before, _)), Some((_, after))) = (line.split_once('{'), line.split_once('}')) else {
                lines.push(line.to_owned());
                continue;
            };
            let listed = self.layers.iter().find(|(end, _)| before.ends_with(*end));
            let (kept, published) = (listed.map_or(&[0][..], |(_, kept)| kept), expand(line)?);
            let numbered = |layer: u32| format!("{before}{layer}{after}");
            let present = (0..).zip(kept).filter(|&(_, &layer)| published.contains(&numbered(layer)));
            lines.extend(present.map(|(number, _)| numbered(number)));
        }
        let mut tensors = tensors::parse(&lines.join("\n"))?;
        for length in tensors.iter_mut().flat_map(|tensor| &mut tensor.shape) {
            *length =
                if *length == published_vocabulary { VOCABULARY } else { *self.lengths.get(length).unwrap_or(length) };
        }
        Ok(tensors)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn kept_layers_are_renumbered_and_keep_their_own_shapes() {
        let cut: Cut = serde_json::from_value(json!({"layers": {"text.": [0, 4]}, "lengths": {"50": 20}})).unwrap();
        let list = "eye.{0-9}.w F32 3\ntable F32 9000 50\ntext.{0-3}.w F32 5\ntext.{4}.w F32 7\ntext.{5-9}.v F32 1";
        let left = cut.tensors(list, 9000).unwrap();
        let left: Vec<_> = left.iter().map(|tensor| (&*tensor.name, &*tensor.shape)).collect();
        assert_eq!(left, [("eye.0.w", &[3][..]), ("table", &[VOCABULARY, 20]), ("text.0.w", &[5]), ("text.1.w", &[7])]);
    }

    #[test]
    fn the_config_gets_the_cut_and_a_missing_setting_is_refused() {
        let cut: Cut = serde_json::from_value(json!({"config": {"/text_config/layers": 1}})).unwrap();
        let mut config = json!({"text_config": {"layers": 9, "vocab_size": 9000}});
        cut.configure(&mut config).unwrap();
        assert_eq!(config, json!({"text_config": {"layers": 1, "vocab_size": VOCABULARY}}));
        assert!(cut.configure(&mut json!({"layers": 9})).is_err());
    }
}
