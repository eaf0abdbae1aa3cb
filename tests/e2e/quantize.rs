//! `ocellus quantize`, and `--quantize` while loading.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cases::Case;
use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CPU, Expect, GPU, ask, root};
use crate::comparison::assert_agrees;
use crate::mlx::{ANSWERS, MLX_LLAMA};
use crate::stored::Tensors;

pub const WIDE_LLAMA: &str = "tests/fixtures/tiny-wide-llama";
const WIDE_SMOLVLM: &str = "tests/fixtures/tiny-wide-smolvlm";
const Q4: [&str; 2] = ["--quantize", "q4"];
const Q8: [&str; 2] = ["--quantize", "q8"];
const ALL_Q4: [&str; 4] = ["--quantize", "q4", "--quantize-towers", "q4"];

/// Where a checkpoint is to be written: a path that does not exist yet, alone in a temporary folder.
pub struct Out(TempDir);

impl Out {
    pub fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    #[track_caller]
    fn written(model: &str, flags: &[&str]) -> Self {
        let out = Self::empty();
        out.command(model, flags).stdout_text();
        assert_eq!(entries(out.0.path()), ["quantised"], "something is left beside the checkpoint");
        out
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("quantised")
    }

    pub fn command(&self, model: &str, flags: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ocellus"));
        command.current_dir(root()).env("HF_HUB_OFFLINE", "1");
        command.args(["quantize", model]).arg(self.path()).args(flags);
        command
    }

    fn settings(&self) -> Value {
        let mut config: Value = serde_json::from_slice(&fs::read(self.path().join("config.json")).unwrap()).unwrap();
        config["quantization"].take()
    }

    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        let left = entries(self.0.path());
        assert!(left.is_empty(), "{left:?} is left behind");
    }
}

fn entries(folder: &Path) -> Vec<String> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn fixture(model: &str) -> Tensors {
    Tensors::read(&root().join(model))
}

/// The prompt's ids, the answer's, and every logprob.
#[track_caller]
fn answer(case: &Case, device: &str, flags: &[&str]) -> [Value; 3] {
    let answer: Value = case.command(device).args(flags).args(["--logprobs", "--top-logprobs", "5"]).json();
    ["prompt_token_ids", "token_ids", "logprobs"].map(|key| answer[key].clone())
}

#[track_caller]
fn assert_loading_equals_writing(mut case: Case, device: &str, flags: &[&str]) {
    let loaded = answer(&case, device, flags);
    let out = Out::written(&case.model, flags);
    case.model = out.path().to_str().unwrap().to_owned();
    assert_eq!(answer(&case, device, &[]), loaded, "{} with {flags:?}", case.name);
}

#[test]
fn loading_gives_exactly_what_the_written_checkpoint_gives() {
    for flags in [Q4, Q8] {
        for name in ["wide-llama-long-prompt", "wide-llama-beams", "wide-smolvlm-image"] {
            assert_loading_equals_writing(Case::named(ANSWERS, name), CPU, &flags);
        }
    }
    assert_loading_equals_writing(Case::named(ANSWERS, "wide-smolvlm-image"), CPU, &ALL_Q4);
}

#[test]
#[ignore = "takes long on a software GPU"]
fn loading_gives_exactly_what_the_written_checkpoint_gives_on_the_gpu() {
    assert_loading_equals_writing(Case::named(ANSWERS, "wide-smolvlm-image"), GPU, &Q4);
}

#[test]
fn a_precision_that_changes_nothing_is_noted() {
    let notes = |model: &str| ask(model).args(Q8).args(["--max-new-tokens", "1"]).notes();
    assert!(notes(MLX_LLAMA).contains("quantize has no effect"));
    assert!(!notes(WIDE_LLAMA).contains("quantize has no effect"));
}

#[test]
fn an_adapter_lies_over_weights_that_are_quantised_while_loading() {
    let mut case = Case::named("mlx-adapters", "wide-llama-all-linear-text");
    case.model = WIDE_LLAMA.to_owned();
    assert_loading_equals_writing(case, CPU, &Q4);
}

/// Few of their widths divide. They show that shards, FP8, adapters and processor files all come through.
#[test]
fn every_layout_comes_through() {
    let cases = [
        ("tiny", "f16-plain"),
        ("tiny", "f32-plain"),
        ("families", "qwen2-vl-image"),
        ("families", "ministral3-fp8-image"),
        ("gemma4", "gemma4-image-then-audio"),
        ("phi-multimodal", "phi3-v-portrait"),
        ("phi-multimodal", "phi4mm-image-with-audio"),
        ("phi-multimodal", "phi4-multimodal-audio-with-image"),
        ("florence2", "florence2-microsoft-caption"),
    ];
    for (set, name) in cases {
        assert_loading_equals_writing(Case::named(set, name), CPU, &Q8);
    }
}

#[test]
fn each_precision_gives_other_logprobs_and_none_keeps_the_weights() {
    let case = Case::named(ANSWERS, "wide-smolvlm-image");
    let none = ["--quantize", "none"];
    assert_agrees(&case, case.command(CPU).args(none));
    let precisions: [&[&str]; 4] = [&none, &Q8, &Q4, &ALL_Q4];
    let answers = precisions.map(|flags| answer(&case, CPU, flags));
    for (pair, flags) in answers.windows(2).zip(&precisions[1..]) {
        assert!(pair[0] != pair[1], "{flags:?} changes nothing");
    }
}

/// The rows of `down_proj` have 72 numbers, and the head is tied.
#[test]
fn matrices_and_embeddings_are_packed_and_the_rest_stays_as_stored() {
    let (source, converted) = (fixture(WIDE_LLAMA), fixture(MLX_LLAMA));
    for (flags, bits) in [(Q4, 4), (Q8, 8)] {
        let out = Out::written(WIDE_LLAMA, &flags);
        assert_eq!(out.settings(), json!({"group_size": 64, "bits": bits, "mode": "affine"}));
        let written = Tensors::read(&out.path());
        assert_eq!(Vec::from_iter(written.0.keys()), Vec::from_iter(converted.0.keys()), "mlx-lm has other tensors");

        let packed = written.packed_layers();
        assert!(packed.contains(&"model.embed_tokens") && !packed.contains(&"model.layers.0.mlp.down_proj"));
        for (name, original) in &source.0 {
            let layer = name.strip_suffix(".weight").unwrap();
            let weight = written.get(layer, "weight");
            if !packed.contains(&layer) {
                assert!(weight == original, "{name} is not as stored");
                continue;
            }
            let (rows, columns) = (original.shape[0], original.shape[1]);
            assert_eq!(weight.dtype, "U32", "{name}");
            assert_eq!(weight.shape, [rows, columns * bits / 32], "{name}");
            for part in ["scales", "biases"].map(|part| written.get(layer, part)) {
                assert!(matches!(part.dtype.as_str(), "BF16" | "F16"), "{layer} has {}", part.dtype);
                assert_eq!(part.shape, [rows, columns / 64], "{layer}");
            }
        }
    }
}

/// Our scales may differ from MLX's, so the codes are not compared.
#[test]
fn the_weights_lie_as_close_to_the_originals_as_those_of_mlx() {
    let source = fixture(WIDE_LLAMA);
    let squared_error = |tensors: &Tensors| -> f64 {
        let layers = tensors.packed_layers().into_iter();
        let pairs =
            layers.flat_map(|layer| tensors.dequantised(layer).into_iter().zip(source.get(layer, "weight").numbers()));
        pairs.map(|(found, original)| (found - original).powi(2)).sum()
    };
    let [q4, q8] = [Q4, Q8].map(|flags| squared_error(&Tensors::read(&Out::written(WIDE_LLAMA, &flags).path())));
    let theirs = squared_error(&fixture(MLX_LLAMA));
    assert!(q4 <= 1.01 * theirs, "the squared error at 4 bits is {q4}, and MLX's is {theirs}");
    // Steps are 17 times finer, but the rounding of scales to 16 bits now counts.
    assert!(q8 <= theirs / 100.0, "the squared error at 8 bits is {q8}, and MLX's at 4 is {theirs}");
}

#[test]
fn towers_keep_8_bits_unless_asked() {
    let precisions: [(&[&str], usize, usize); 3] = [(&Q4, 4, 8), (&ALL_Q4, 4, 4), (&Q8, 8, 8)];
    for (flags, decoder_bits, tower_bits) in precisions {
        let out = Out::written(WIDE_SMOLVLM, flags);
        let (written, settings) = (Tensors::read(&out.path()), out.settings());
        assert_eq!(settings["bits"], decoder_bits, "{flags:?}");
        for layer in ["lm_head", "model.text_model.embed_tokens", "model.text_model.layers.1.mlp.down_proj"] {
            assert_eq!(written.bits(layer), decoder_bits, "{layer} with {flags:?}");
        }
        for part in ["0.self_attn.q_proj", "1.self_attn.out_proj", "1.mlp.fc1"] {
            let layer = format!("model.vision_model.encoder.layers.{part}");
            assert_eq!(written.bits(&layer), tower_bits, "{layer} with {flags:?}");
            // mlx-vlm looks a layer up without the first part of its name.
            let entry = settings.get(&layer).or_else(|| settings.get(&layer["model.".len()..])).unwrap_or(&settings);
            assert_eq!(entry["bits"], tower_bits, "{layer} in {settings}");
            assert_eq!(entry["group_size"], 64, "{layer} in {settings}");
        }
        let source = fixture(WIDE_SMOLVLM);
        for part in ["encoder.layers.0.mlp.fc2", "embeddings.patch_embedding"] {
            let layer = format!("model.vision_model.{part}");
            assert!(written.get(&layer, "weight") == source.get(&layer, "weight"), "{layer} is not as stored");
        }
    }
}

#[test]
fn a_folder_with_files_is_refused_and_an_empty_one_is_filled() {
    let out = Out::empty();
    let file = out.path().join("notes.txt");
    fs::create_dir(out.path()).unwrap();
    fs::write(&file, "mine").unwrap();
    out.command(WIDE_LLAMA, &Q4).assert_refused(out.path().to_str().unwrap());
    assert_eq!(entries(out.0.path()), ["quantised"]);
    assert_eq!(entries(&out.path()), ["notes.txt"]);
    assert_eq!(fs::read_to_string(&file).unwrap(), "mine");

    fs::remove_file(file).unwrap();
    out.command(WIDE_LLAMA, &Q4).current_dir(out.path()).assert_refused("working folder");
    out.command(WIDE_LLAMA, &Q4).stdout_text();
    ask(out.path().to_str().unwrap()).args(["--max-new-tokens", "1"]).stdout_text();
}

#[test]
fn a_damaged_source_leaves_nothing_behind() {
    for file in ["config.json", "model.safetensors"] {
        let (copy, out) = (CheckpointCopy::of(WIDE_LLAMA), Out::empty());
        copy.edit(file, |bytes| bytes.truncate(bytes.len() - 100));
        out.command(copy.path(), &Q4).assert_refused(file);
        out.assert_nothing_is_left();
    }
}

/// A limit on the size of files stands in for a full disk. It is 32 or 64 KiB, by the shell, and the weights take more.
#[cfg(unix)]
#[test]
fn a_failed_write_leaves_nothing_behind() {
    let out = Out::empty();
    let quantize = out.command(WIDE_LLAMA, &Q4);
    let mut limited = Command::new("sh");
    limited.current_dir(root()).args(["-c", "trap '' XFSZ; ulimit -f 64; exec \"$@\"", "sh"]);
    limited.arg(quantize.get_program()).args(quantize.get_args()).assert_refused("too large");
    out.assert_nothing_is_left();
}

#[test]
fn an_unknown_precision_is_refused() {
    ask(WIDE_LLAMA).args(["--quantize", "q3"]).assert_refused("q3");
    for precision in ["q3", "none"] {
        let out = Out::empty();
        out.command(WIDE_LLAMA, &["--quantize", precision]).assert_refused("--quantize");
        out.assert_nothing_is_left();
    }
}
