//! Each number in each family's configs is set in turn to values that no model has. The outcome must be an answer, or an
//! error that names the file.

use ocellus::{
    Audio, BoxFuture, CheckpointError, DeviceChoice, Error, Loader, Message, Model, Request, Source, Video, block_on,
};
use ocellus_checkpoint::FolderSource;
use serde_json::{Value, json};

use crate::harness::{Context, options};
use crate::{in_repository, read_image, read_json};

const CONFIG: &str = "config.json";
const ADAPTER_CONFIG: &str = "adapter_config.json";
const FILES: [&str; 6] = [
    CONFIG,
    "generation_config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "vision-lora/adapter_config.json",
    "speech-lora/adapter_config.json",
];

/// A value can be sound, and leave no room for the request.
const NO_ROOM: [&str; 3] = ["prompt_too_long", "audio_too_long", "limit_exceeded"];

/// The values to put in place of a number.
type Values = fn(u64) -> Vec<Value>;

/// 2^24 is the largest size that a config may state, so it has to be the tensors that refuse it.
const USUAL: Values = |own| vec![json!(0), json!(-1), json!(own + 1), json!(1 << 24)];

const FURTHER: Values = |own| {
    let whole = [1, own / 2, 2 * own, 1 << 13, 1_000_000_000, u32::MAX.into(), (1 << 32) + own, u64::MAX];
    whole.map(Value::from).into_iter().chain([0.5, 1e-40, 1e38, 1e300, -1e300].map(Value::from)).collect()
};

/// A folder with other bytes for one of its files.
struct Edited {
    folder: FolderSource,
    file: &'static str,
    bytes: Vec<u8>,
}

impl Source for Edited {
    fn name(&self) -> String {
        "edited".into()
    }

    fn size<'a>(&'a self, file: &'a str) -> BoxFuture<'a, Result<Option<u64>, CheckpointError>> {
        if file != self.file {
            return self.folder.size(file);
        }
        Box::pin(async move { Ok(Some(self.bytes.len() as u64)) })
    }

    fn read<'a>(&'a self, file: &'a str, offset: u64, len: usize) -> BoxFuture<'a, Result<Vec<u8>, CheckpointError>> {
        if file != self.file {
            return self.folder.read(file, offset, len);
        }
        Box::pin(async move { Ok(self.bytes[offset as usize..][..len].to_vec()) })
    }
}

/// A tiny checkpoint, and a request that uses all of it.
struct Trial {
    folder: String,
    /// The model, if the folder is an adapter's.
    base: Option<&'static str>,
    request: Request,
}

impl Trial {
    /// `media` names the kinds of input that it takes.
    fn of(name: &str, media: &str) -> Self {
        let (image, mut message) = (read_image(&json!("tests/fixtures/images/noise.png")), Message::user());
        for kind in media.split_whitespace() {
            message = match kind {
                "image" => message.image(image.clone()),
                "video" => message.video(Video::from_frames(vec![image.clone(); 2], Some(2.0)).unwrap()),
                _ => message.audio(Audio::from_samples(&[0.1; 3200], 16_000, 1).unwrap()),
            };
        }
        let mut request = Request::new([message.text("Hello")]);
        // Gemma enlarges every picture to fill its budget.
        let budget = name.contains("gemma").then_some(4);
        request.options = options(&json!({"max_new_tokens": 2, "max_image_tokens": budget}));
        Self { folder: format!("tests/fixtures/{name}"), base: None, request }
    }

    fn load(&self, file: &'static str, content: &Value) -> Result<Model, Error> {
        let open = |folder: &str| FolderSource::new(in_repository(folder));
        let edited = Box::new(Edited { folder: open(&self.folder), file, bytes: content.to_string().into_bytes() });
        let loader = Loader::new().device(DeviceChoice::Cpu);
        match self.base {
            Some(base) => block_on(loader.adapter_from(edited).load_from(Box::new(open(base)))),
            None => block_on(loader.load_from(edited)),
        }
    }

    fn answer(&self, file: &'static str, content: &Value) -> Result<(), Error> {
        block_on(self.load(file, content)?.generate(self.request.clone()).answer()).map(drop)
    }

    /// What is wrong with the outcome of giving the fields at `pointers` this value. Where two files disagree, one of them
    /// is `config.json`, and either may be named.
    fn fault(&self, file: &'static str, original: &Value, pointers: &[String], value: &Value) -> Option<String> {
        let context = Context(format!("{value} for {} in {}/{file}", pointers.join(", "), self.folder));
        let error = self.answer(file, &with(original, pointers, value)).err()?;
        let message = error.to_string();
        let is_named = message.split([' ', ',', ';', ')']).any(|word| word == file || word == CONFIG);
        (!is_named && !NO_ROOM.contains(&error.code())).then(|| format!("{}: {message}", context.0))
    }

    fn check(&self, values: Values) {
        let (mut faults, mut tried) = (Vec::new(), 0);
        for file in FILES.into_iter().chain([ADAPTER_CONFIG]) {
            let path = in_repository(&self.folder).join(file);
            if !path.exists() {
                continue;
            }
            let original = read_json(&path);
            self.answer(file, &original).unwrap();
            // Fields that may as well be text are changed all at once, which spares most of the answers.
            let takes_text = |pointer: &String| {
                self.load(file, &with(&original, std::slice::from_ref(pointer), &json!("text"))).is_ok()
            };
            let (lax, strict): (Vec<String>, Vec<String>) = numbers(&original, "").into_iter().partition(takes_text);
            tried += strict.len();
            for pointers in strict.chunks(1).chain([&lax[..]]).filter(|pointers| !pointers.is_empty()) {
                let own = original.pointer(&pointers[0]).and_then(Value::as_f64).unwrap() as u64;
                faults.extend(values(own).iter().filter_map(|value| self.fault(file, &original, pointers, value)));
            }
        }
        assert!(tried > 0 && faults.is_empty(), "{tried} fields were read:\n{}", faults.join("\n"));
    }
}

/// The JSON pointers of all numbers. The first entry of a list stands for the rest.
fn numbers(json: &Value, at: &str) -> Vec<String> {
    match json {
        Value::Number(_) => vec![at.into()],
        Value::Array(list) => list.iter().take(1).flat_map(|first| numbers(first, &format!("{at}/0"))).collect(),
        Value::Object(all) => all.iter().flat_map(|(key, value)| numbers(value, &format!("{at}/{key}"))).collect(),
        _ => Vec::new(),
    }
}

fn with(original: &Value, pointers: &[String], value: &Value) -> Value {
    let mut changed = original.clone();
    for pointer in pointers {
        *changed.pointer_mut(pointer).unwrap() = value.clone();
    }
    changed
}

macro_rules! trials {
    ($($test:ident: $trial:expr,)*) => {
        $(#[test]
        fn $test() {
            $trial.check(USUAL);
        })*

        #[test]
        #[ignore = "takes minutes"]
        fn further_values_in_every_family() {
            $($trial.check(FURTHER);)*
        }
    };
}

trials! {
    llama: Trial::of("tiny-llama-f16", ""),
    mlx: Trial::of("tiny-mlx-llama-q4", ""),
    mistral: Trial::of("tiny-mistral", ""),
    qwen2: Trial::of("tiny-qwen2", ""),
    phi3: Trial::of("tiny-phi3", ""),
    bart: Trial::of("tiny-bart", ""),
    smolvlm: Trial::of("tiny-smolvlm", "image"),
    qwen2_vl: Trial::of("tiny-qwen2-vl", "image video"),
    mistral3_in_fp8: Trial::of("tiny-ministral3-fp8", "image"),
    phi3_v: Trial::of("tiny-phi3-v-configured", "image"),
    phi4mm: Trial::of("tiny-phi4mm", "image audio"),
    phi4_multimodal: Trial::of("tiny-phi4-multimodal", "image audio"),
    gemma4: Trial::of("tiny-gemma4", "image video audio"),
    florence2: Trial::of("tiny-florence2", "image"),
    adapter: Trial { base: Some("tests/fixtures/tiny-qwen2"), ..Trial::of("adapters/qwen2-patterns", "") },
}
