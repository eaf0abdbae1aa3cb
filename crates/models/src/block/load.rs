//! Reading a layer's tensors.

use ocellus_shaders::Norm;

use super::{Block, BlockSettings, Branch, Norms, Qkv, Up};
use crate::ModelError;
use crate::linear::Linear;
use crate::weights::{Gate, Weights};

impl Block {
    /// Reads `count` layers, from `{prefix}.0` on.
    pub async fn load_all(
        weights: &mut Weights<'_>,
        prefix: &str,
        count: usize,
        settings: &BlockSettings,
    ) -> Result<Vec<Self>, ModelError> {
        let mut layers: Vec<Self> = Vec::new();
        for index in 0..count {
            layers.push(Self::load(weights, &format!("{prefix}.{index}"), settings).await?);
            if let [first] = &layers[..] {
                weights.compile_meanwhile(|device| first.rehearse(device, settings, false));
            }
        }
        Ok(layers)
    }

    pub async fn load(weights: &mut Weights<'_>, prefix: &str, settings: &BlockSettings) -> Result<Self, ModelError> {
        let &BlockSettings { names, width, heads, mlp_width, activation, biases, .. } = settings;
        let sandwich = settings.sandwich.unwrap_or_default();
        weights.read_ahead(prefix).await?;
        let mut layer = Reader { weights, prefix, settings };

        let (gate, up) = match names.up {
            Up::Plain(up) => (None, layer.linear(up, [mlp_width, width], biases.mlp).await?),
            Up::Gated([gate, up]) if sandwich.clips => (
                Some(layer.linear(gate, [mlp_width, width], biases.mlp).await?),
                layer.linear(up, [mlp_width, width], biases.mlp).await?,
            ),
            Up::Gated(halves) => (None, layer.gated(&halves).await?),
            Up::FusedGated(both) => (None, layer.gated(&[both]).await?),
        };
        let own_input = match sandwich.input_width {
            0 => None,
            own => Some((
                layer.linear("per_layer_input_gate", [own, width], false).await?,
                layer.branch("per_layer_projection", own, false, "post_per_layer_input_norm").await?,
            )),
        };
        let scale = match sandwich.scaled {
            true => Some(layer.weights.values(&format!("{prefix}.layer_scalar"), &[1]).await?[0]),
            false => None,
        };
        Ok(Self {
            attention_norm: layer.norm(names.attention_norm).await?,
            qkv: layer.qkv().await?,
            norms_after: settings.norms == Norms::LayerAfter,
            head_norm: layer.head_norm().await?,
            head_width: heads.width,
            output: layer.branch(names.output, heads.query_width(), biases.output, "post_attention_layernorm").await?,
            mlp_norm: layer.norm(names.mlp_norm).await?,
            gate,
            up,
            down: layer.branch(names.down, mlp_width, biases.mlp, "post_feedforward_layernorm").await?,
            own_input,
            scale,
            activation,
        })
    }
}

struct Reader<'a, 'w> {
    weights: &'a mut Weights<'w>,
    prefix: &'a str,
    settings: &'a BlockSettings,
}

impl Reader<'_, '_> {
    fn name(&self, part: &str) -> String {
        format!("{}.{part}", self.prefix)
    }

    async fn norm(&mut self, part: &str) -> Result<Norm, ModelError> {
        self.settings.norm(self.weights, &format!("{}.{part}", self.prefix)).await
    }

    async fn linear(&mut self, part: &str, shape: [usize; 2], bias: bool) -> Result<Linear, ModelError> {
        let (name, clips) = (self.name(part), self.settings.sandwich.is_some_and(|sandwich| sandwich.clips));
        Linear::load(self.weights, &name, &shape, bias).await?.bounded(self.weights, &name, clips).await
    }

    async fn gated(&mut self, parts: &[&str]) -> Result<Linear, ModelError> {
        let &BlockSettings { width, mlp_width, biases, .. } = self.settings;
        let names: Vec<String> = parts.iter().map(|part| self.name(part)).collect();
        Linear::gated(self.weights, &names, &[mlp_width, width], Gate::First, biases.mlp).await
    }

    async fn branch(&mut self, part: &str, inputs: usize, bias: bool, norm: &str) -> Result<Branch, ModelError> {
        let linear = self.linear(part, [self.settings.width, inputs], bias).await?;
        Ok(Branch { linear, norm: if self.settings.sandwich.is_some() { Some(self.norm(norm).await?) } else { None } })
    }

    async fn qkv(&mut self) -> Result<Vec<Linear>, ModelError> {
        let &BlockSettings { names, width, heads, biases, sandwich, .. } = self.settings;
        let (sandwich, outputs) =
            (sandwich.unwrap_or_default(), [heads.query_width(), heads.key_width(), heads.key_width()]);
        let parts: Vec<(&str, usize)> = match names.qkv {
            Qkv::Fused(all) => vec![(all, outputs.iter().sum())],
            Qkv::Apart([queries, keys, values]) if sandwich.reuses_cache => {
                // The published files still hold these, which were never used.
                [keys, values, "self_attn.k_norm"]
                    .iter()
                    .for_each(|part| self.weights.skip(&format!("{}.{part}.", self.prefix)));
                vec![(queries, outputs[0])]
            }
            Qkv::Apart([queries, keys, values]) => {
                [queries, keys, if sandwich.values_are_keys { keys } else { values }].into_iter().zip(outputs).collect()
            }
        };
        if !sandwich.clips {
            let parts: Vec<_> = parts.into_iter().map(|(part, outputs)| (self.name(part), outputs)).collect();
            return Ok(vec![Linear::joined(self.weights, &parts, &[width], biases.qkv).await?]);
        }
        let mut apart = Vec::new();
        for (part, outputs) in parts {
            apart.push(self.linear(part, [outputs, width], biases.qkv).await?);
        }
        Ok(apart)
    }

    /// The gains of every head of the joined projection. The values' norm has none of its own.
    async fn head_norm(&mut self) -> Result<Option<Norm>, ModelError> {
        let &BlockSettings { heads, epsilon, sandwich: Some(sandwich), .. } = self.settings else { return Ok(None) };
        let [queries, keys] = ["q_norm", "k_norm"].map(|part| self.name(&format!("self_attn.{part}.weight")));
        let mut gains = self.weights.values(&queries, &[heads.width]).await?.repeat(heads.queries);
        if !sandwich.reuses_cache {
            gains.extend(self.weights.values(&keys, &[heads.width]).await?.repeat(heads.keys));
            gains.resize(gains.len() + heads.key_width(), 1.0);
        }
        Ok(Some(self.weights.norm_of(gains, epsilon)))
    }
}
