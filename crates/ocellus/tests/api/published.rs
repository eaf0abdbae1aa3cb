//! The published lists of tensors: each is used, or listed as unused. They are not ours to keep, so these run only when
//! `OCELLUS_SHARED` names their folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ocellus::{BoxFuture, CheckpointError, Input, ModelError, Source, block_on};
use ocellus_checkpoint::Checkpoint;
use ocellus_models::{Family, Network, Parts};
use ocellus_shaders::Device;
use regex::Regex;
use serde_json::{Map, Value, json};

use crate::{in_repository, list, read, read_json};

/// Each file's first bytes, and its size. Reading further fails.
struct Headers(BTreeMap<String, (Vec<u8>, u64)>);

impl Source for Headers {
    fn name(&self) -> String {
        "headers".into()
    }

    fn size<'a>(&'a self, file: &'a str) -> BoxFuture<'a, Result<Option<u64>, CheckpointError>> {
        Box::pin(async move { Ok(self.0.get(file).map(|(_, size)| *size)) })
    }

    fn read<'a>(&'a self, file: &'a str, offset: u64, len: usize) -> BoxFuture<'a, Result<Vec<u8>, CheckpointError>> {
        Box::pin(async move { Ok(self.0[file].0[offset as usize..][..len].to_vec()) })
    }
}

type Shapes = BTreeMap<String, Vec<u64>>;

fn published(name: &str) -> Option<PathBuf> {
    Some(Path::new(&std::env::var_os("OCELLUS_SHARED")?).join("checkpoints").join(name))
}

fn bytes(shape: &[u64]) -> u64 {
    2 * shape.iter().product::<u64>()
}

fn check(config: &Value, texts: &[(&str, String)], shapes: &Shapes) -> Result<Network, ModelError> {
    let (mut header, mut end) = (json!({}), 0);
    for (name, shape) in shapes {
        header[name] = json!({"dtype": "BF16", "shape": shape, "data_offsets": [end, end + bytes(shape)]});
        end += bytes(shape);
    }
    let header = header.to_string();
    let start = [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat();
    let files = texts.iter().map(|(name, text)| (*name, text.clone().into_bytes(), 0)).chain([(
        "model.safetensors",
        start,
        end,
    )]);
    let files = files.map(|(name, start, rest)| (name.to_owned(), (start.clone(), start.len() as u64 + rest)));
    let (checkpoint, device) = (Arc::new(Checkpoint::new(Box::new(Headers(files.collect())))), Device::cpu());
    let parts = Parts {
        checkpoint: &checkpoint,
        config,
        device: &device,
        progress: &|_, _| {},
        inputs: Input::ALL,
        checks_only: true,
        tuning: None,
        inventory: None,
    };
    block_on(Family::of(config)?.load(parts))
}

/// The list loads, and does not with a tensor more, a tensor less or another shape.
fn assert_accounted_for(config: &Value, texts: &[(&str, String)], shapes: &Shapes, samples: &[&str]) {
    let network = check(config, texts, shapes).unwrap();
    assert!(network.vision.is_some() && network.hearing.is_some() != (config["model_type"] == "florence2"));
    for &name in samples {
        let mut changed = [shapes.clone(), shapes.clone(), shapes.clone()];
        changed[0].insert(format!("{name}_more"), vec![1]);
        changed[1].remove(name).unwrap();
        changed[2].get_mut(name).unwrap().push(1);
        for shapes in changed {
            let error = check(config, texts, &shapes).err().unwrap().to_string();
            assert!(error.contains(name), "{error}");
        }
    }
}

#[test]
fn every_tensor_of_gemma_4_e2b_is_accounted_for() {
    let Some(folder) = published("google--gemma-4-E2B-it") else { return };
    let entry = |line: &str| {
        let fields: Vec<&str> = line.split('\t').collect();
        (fields[0].to_owned(), serde_json::from_str(fields[2]).unwrap())
    };
    let shapes: Shapes = read(&folder.join("tensors.tsv")).lines().skip(1).map(entry).collect();
    assert_eq!(shapes.len(), 2011);
    let texts = [("processor_config.json", read(&folder.join("processor_config.json")))];
    let samples = [
        "model.language_model.embed_tokens_per_layer.weight",
        "model.vision_tower.encoder.layers.15.mlp.up_proj.output_max",
        "model.audio_tower.layers.11.self_attn.per_dim_scale",
    ];
    assert_accounted_for(&read_json(&folder.join("config.json")), &texts, &shapes, &samples);
}

/// The index has no shapes. These are the published sizes, by the end of a name; they must add up to the index's total.
const PHI_SHAPES: &str = "embed_tokens.weight 200064 3072; qkv_proj.base_layer.weight 5120 3072; \
    o_proj.base_layer.weight 3072 3072; gate_up_proj.base_layer.weight 16384 3072; down_proj.base_layer.weight 3072 8192; \
    input_layernorm.weight 3072; attention_layernorm.weight 3072; model.norm.weight 3072; \
    speech.0.weight 3072 1024; vision.0.weight 3072 1024; speech.2.weight 3072 3072; vision.2.weight 3072 3072; \
    conv.0.weight 1024 1 3 3; conv.2.weight 1024 1 3 3; conv.5.weight 1024 1 3 3; conv.3.weight 1024 1024 1 1; \
    conv.6.weight 1024 1024 1 1; embed.out.weight 1024 10240; global_invstd 80; global_mean 80; dw_conv.weight 1024 1 3; \
    pw_conv.weight 1024 1024 1; glu.ext_pw_conv_1d.weight 2048 1024 1; ext_pw_conv_1d.weight 1024 1024 1; b1 1 1024 1; \
    b2 1 1024 1; layer_norm.weight 1024; layer_norm_att.weight 1024; net.0.linear.weight 3072 1024; net.2.weight 1024 1536; \
    linear_q.weight 1024 1024; linear_k.weight 1024 1024; linear_v.weight 1024 1024; linear_out.weight 1024 1024; \
    bias_values.weight 1000 16; glb_GN 1 1 1152; sub_GN 1 1 1 1152; patch_embedding.weight 1152 3 14 14; \
    position_embedding.weight 1024 1152; norm1.weight 1152; norm2.weight 1152; layernorm.weight 1152; fc1.weight 4304 1152; \
    fc2.weight 1152 4304; _proj.weight 1152 1152; in_proj_weight 3456 1152; probe 1 1 1152; \
    img_projection.0.weight 3072 1152; img_projection.2.weight 3072 3072";

fn phi_shape(name: &str) -> Vec<u64> {
    if let Some(layer) = name.strip_suffix("bias") {
        return phi_shape(&format!("{layer}weight"))[..1].to_vec();
    }
    if let Some((layer, matrix)) = name.split_once("lora_") {
        let (base, rank) =
            (phi_shape(&format!("{layer}base_layer.weight")), if matrix.contains("vision") { 256 } else { 320 });
        return if matrix.starts_with('A') { vec![rank, base[1]] } else { vec![base[0], rank] };
    }
    let mut entries = PHI_SHAPES.split("; ").map(|entry| entry.split_once(' ').unwrap());
    let (_, shape) = entries.find(|(ending, _)| name.ends_with(ending)).unwrap_or_else(|| panic!("{name}"));
    shape.split(' ').map(|length| length.parse().unwrap()).collect()
}

#[test]
fn every_tensor_of_phi_4_multimodal_is_accounted_for() {
    let Some(folder) = published("microsoft--Phi-4-multimodal-instruct") else { return };
    let index = read_json(&folder.join("model.safetensors.index.json"));
    let shapes: Shapes =
        index["weight_map"].as_object().unwrap().keys().map(|name| (name.clone(), phi_shape(name))).collect();
    assert_eq!(shapes.values().map(|shape| bytes(shape)).sum::<u64>(), index["metadata"]["total_size"]);
    let texts = [
        ("tokenizer_config.json", read(&folder.join("tokenizer_config.json"))),
        ("preprocessor_config.json", "{}".into()),
    ];
    let samples = [
        "model.layers.7.mlp.gate_up_proj.lora_B.speech.weight",
        "model.embed_tokens_extend.image_embed.glb_GN",
        "model.embed_tokens_extend.audio_embed.encoder.encoders.23.conv.glu.b2",
    ];
    assert_accounted_for(&read_json(&folder.join("config.partial.json")), &texts, &shapes, &samples);
}

fn stored_shapes(folder: &Path) -> Shapes {
    let file = std::fs::read(folder.join("model.safetensors")).unwrap();
    let (length, rest) = file.split_first_chunk().unwrap();
    let mut header: Map<String, Value> = serde_json::from_slice(&rest[..u64::from_le_bytes(*length) as usize]).unwrap();
    header.remove("__metadata__");
    header.into_iter().map(|(name, entry)| (name, list(&entry["shape"]))).collect()
}

/// The lengths that a Florence-2 config gives the tensor of this name, in an order that is the same for every config.
fn florence_lengths(config: &Value, name: &str, stage: Option<usize>) -> Vec<u64> {
    let number = |pointer: &str| config.pointer(pointer).and_then(Value::as_u64).unwrap();
    let widths: Vec<u64> = list(&config["vision_config"]["dim_embed"]);
    match stage {
        Some(stage) => vec![widths[stage], 3 * widths[stage], 4 * widths[stage], widths[stage.saturating_sub(1)]],
        None if name.contains("language_model") => {
            let sizes = ["d_model", "encoder_ffn_dim", "decoder_ffn_dim", "vocab_size"];
            let sizes = sizes.map(|size| number(&format!("/text_config/{size}")));
            [&sizes[..], &[number("/text_config/max_position_embeddings") + 2]].concat()
        }
        None => vec![
            widths[3],
            widths[3] / 2,
            number("/vision_config/projection_dim"),
            number("/vision_config/image_pos_embed/max_pos_embeddings"),
            number("/vision_config/visual_temporal_embedding/max_temporal_embeddings"),
        ],
    }
}

/// No list of Florence-2's tensors is at hand, so those of a tiny checkpoint grow to the sizes and depths of `config`.
fn florence_shapes(tiny: &Path, config: &Value) -> Shapes {
    let tiny_config = read_json(&tiny.join("config.json"));
    let staged = Regex::new(r"(?:convs|blocks)\.(\d)").unwrap();
    let repeated = Regex::new(r"(.*(?:blocks\.\d|(encoder|decoder)\.layers))\.\d(.*)").unwrap();
    let mut shapes = Shapes::new();
    for (name, mut shape) in stored_shapes(tiny) {
        let stage = staged.captures(&name).map(|found| found[1].parse().unwrap());
        let [small, large] = [&tiny_config, config].map(|config| florence_lengths(config, &name, stage));
        for length in &mut shape {
            *length = small.iter().position(|each| each == length).map_or(*length, |index| large[index]);
        }
        let Some(found) = repeated.captures(&name) else {
            shapes.insert(name, shape);
            continue;
        };
        let depth = match stage {
            Some(stage) => &config["vision_config"]["depths"][stage],
            None => &config["text_config"][format!("{}_layers", &found[2])],
        };
        let names = (0..depth.as_u64().unwrap()).map(|layer| format!("{}.{layer}{}", &found[1], &found[3]));
        shapes.extend(names.map(|name| (name, shape.clone())));
    }
    shapes
}

#[test]
fn every_florence_2_config_loads_tensors_of_its_sizes() {
    let community =
        ["model.vision_tower.blocks.2.8.channel_block.conv2.weight", "model.language_model.decoder.layers.5.fc1.bias"];
    let microsoft =
        ["vision_tower.blocks.2.8.channel_block.conv2.fn.dw.weight", "image_pos_embed.row_embeddings.weight"];
    // Each has its number of parameters in tens of millions.
    let releases = [
        ("florence-community--Florence-2-base", "tiny-florence2", community, 23),
        ("florence-community--Florence-2-large", "tiny-florence2", community, 77),
        ("microsoft--Florence-2-base", "tiny-florence2-microsoft", microsoft, 23),
        ("microsoft--Florence-2-large", "tiny-florence2-microsoft", microsoft, 77),
        ("microsoft--Florence-2-large-ft", "tiny-florence2-microsoft", microsoft, 77),
    ];
    for (release, tiny, samples, size) in releases {
        let Some(folder) = published(release) else { return };
        let config = read_json(&folder.join("config.json"));
        let shapes = florence_shapes(&in_repository(&format!("tests/fixtures/{tiny}")), &config);
        assert_eq!(shapes.values().map(|shape| bytes(shape) / 2).sum::<u64>() / 10_000_000, size, "{release}");
        let files = ["preprocessor_config.json", "processor_config.json"].into_iter();
        let texts: Vec<_> =
            files.filter(|file| folder.join(file).exists()).map(|file| (file, read(&folder.join(file)))).collect();
        assert_accounted_for(&config, &texts, &shapes, &samples);
    }
}
