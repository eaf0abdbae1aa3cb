//! A tower of the published width on a phone's photograph, within WebGPU's smallest buffers.

use std::io::Write;
use std::path::Path;

use ocellus::{DeviceChoice, Image, block_on};
use ocellus_models::ImageOptions;
use ocellus_shaders::Device;
use serde_json::json;

use crate::blocks::network;

/// Qwen2-VL-7B's widths with one layer in the tower and one in the decoder, and weights of zero.
pub fn write_checkpoint(folder: &Path) {
    let config = json!({
        "model_type": "qwen2_vl", "hidden_size": 3584, "intermediate_size": 8, "num_hidden_layers": 1, "vocab_size": 8,
        "num_attention_heads": 28, "num_key_value_heads": 4, "tie_word_embeddings": true, "vision_config": {"depth": 1},
    });
    std::fs::write(folder.join("config.json"), config.to_string()).unwrap();
    std::fs::write(folder.join("preprocessor_config.json"), r#"{"min_pixels": 3136, "max_pixels": 12845056}"#).unwrap();

    // A layer's name, its weight's shape, and whether it has a bias.
    let layers: [(&str, &[usize], bool); 21] = [
        ("visual.patch_embed.proj", &[1280, 3, 2, 14, 14], false),
        ("visual.blocks.0.norm1", &[1280], true),
        ("visual.blocks.0.norm2", &[1280], true),
        ("visual.blocks.0.attn.qkv", &[3840, 1280], true),
        ("visual.blocks.0.attn.proj", &[1280, 1280], true),
        ("visual.blocks.0.mlp.fc1", &[5120, 1280], true),
        ("visual.blocks.0.mlp.fc2", &[1280, 5120], true),
        ("visual.merger.ln_q", &[1280], true),
        ("visual.merger.mlp.0", &[5120, 5120], true),
        ("visual.merger.mlp.2", &[3584, 5120], true),
        ("model.embed_tokens", &[8, 3584], false),
        ("model.layers.0.input_layernorm", &[3584], false),
        ("model.layers.0.post_attention_layernorm", &[3584], false),
        ("model.layers.0.self_attn.q_proj", &[3584, 3584], true),
        ("model.layers.0.self_attn.k_proj", &[512, 3584], true),
        ("model.layers.0.self_attn.v_proj", &[512, 3584], true),
        ("model.layers.0.self_attn.o_proj", &[3584, 3584], false),
        ("model.layers.0.mlp.gate_proj", &[8, 3584], false),
        ("model.layers.0.mlp.up_proj", &[8, 3584], false),
        ("model.layers.0.mlp.down_proj", &[3584, 8], false),
        ("model.norm", &[3584], false),
    ];
    let (mut header, mut end) = (json!({}), 0);
    for (layer, shape, has_bias) in layers {
        for (kind, shape) in [("weight", shape), ("bias", &shape[..1])].into_iter().take(1 + usize::from(has_bias)) {
            let start = end;
            end += 2 * shape.iter().product::<usize>();
            header[format!("{layer}.{kind}")] = json!({"dtype": "BF16", "shape": shape, "data_offsets": [start, end]});
        }
    }
    let (header, mut file) = (header.to_string(), std::fs::File::create(folder.join("model.safetensors")).unwrap());
    file.write_all(&[&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat()).unwrap();
    file.set_len((8 + header.len() + end) as u64).unwrap();
}

/// The arithmetic would take a software GPU minutes. A rehearsal allocates and binds every buffer all the same, and
/// lavapipe refuses one of more than 128 MiB.
#[test]
fn no_buffer_of_a_twelve_megapixel_image_is_too_large() {
    const LIMIT: usize = 128 << 20;
    let folder = tempfile::tempdir().unwrap();
    write_checkpoint(folder.path());
    let device = block_on(Device::open(DeviceChoice::NATIVE_GPU)).unwrap().with_max_weight_buffer(LIMIT as u64);
    let vision = network(folder.path().to_str().unwrap(), &device).vision.unwrap();

    let photograph = Image::from_rgb(4032, 3024, vec![90; 4032 * 3024 * 3]).unwrap();
    let prepared = vision.preprocessor.prepare(&photograph, ImageOptions::default()).unwrap();
    assert_eq!(prepared.grid, Some([1, 108, 144]));
    let pieces = block_on(
        block_on(vision.tower.upload(&device)).unwrap().encode(&device.rehearsal().unwrap(), &prepared.tiles[0]),
    )
    .unwrap();
    block_on(device.finish()).unwrap();
    assert_eq!(pieces.iter().map(|piece| piece.dims()[0]).sum::<usize>(), 108 * 144);
    assert!(pieces.iter().all(|piece| piece.dims()[1] == 3584 && piece.dims()[0] * 3584 * 4 <= LIMIT));
}
