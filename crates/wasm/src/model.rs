//! The `Model` class.

use js_sys::{Float32Array, Function, Promise, Uint8Array};
use ocellus::{
    Audio, Config, Event, Image, Input, KernelClass, Limits, LoadProgress, Loader, MediaLimits, Message, Options, Part,
    Precision, Request, Role, Video, nearest,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use wasm_bindgen::prelude::*;

use crate::convert::{coded, error, from_js, notify, to_js};
use crate::counter::GpuCounter;
use crate::source::{Files, StoreSource};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LoadOptions {
    kernels: Option<Kernels>,
    max_buffer_bytes: Option<u64>,
    inputs: Option<Vec<Input>>,
    limits: Option<Limits>,
    quantize: Option<Precision>,
    quantize_towers: Option<Precision>,
}

/// With those that the package reads itself.
const LOAD_OPTIONS: &str =
    "kernels max_buffer_bytes inputs limits quantize quantize_towers adapter update hub onProgress signal";

impl LoadOptions {
    fn read(options: &JsValue) -> Result<Self, JsValue> {
        let options: Value = from_js(options, "invalid_option", "the options are invalid")?;
        Self::deserialize(&options).map_err(|cause| {
            let (known, mut names) = (|| LOAD_OPTIONS.split(' '), options.as_object().into_iter().flat_map(Map::keys));
            let unknown = names.find(|name| known().all(|known| known != name.as_str()));
            let hint = unknown.and_then(|name| nearest(name, known())).map(|name| format!("; did you mean {name}?"));
            coded("invalid_option", &format!("the options are invalid: {cause}{}", hint.unwrap_or_default()))
        })
    }

    fn loader(options: &JsValue, adapter: Option<Files>) -> Result<Loader, JsValue> {
        let options = Self::read(options)?;
        let mut loader = Loader::new().quantize(options.quantize.unwrap_or_default());
        loader = loader.limits(options.limits.unwrap_or_default());
        if let Some(kernels) = options.kernels {
            loader = loader.kernels(match kernels {
                Kernels::Hardware => KernelClass::Hardware,
                Kernels::Software => KernelClass::Software,
            });
        }
        if let Some(adapter) = adapter {
            loader = loader.adapter_from(Box::new(StoreSource(adapter)));
        }
        loader = options.max_buffer_bytes.into_iter().fold(loader, Loader::max_buffer_bytes);
        loader = options.quantize_towers.into_iter().fold(loader, Loader::quantize_towers);
        Ok(options.inputs.into_iter().fold(loader, Loader::inputs))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kernels {
    Hardware,
    Software,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsRequest {
    messages: Vec<JsMessage>,
    options: Option<Value>,
    config: Option<Value>,
}

#[derive(Deserialize)]
struct JsMessage {
    role: Role,
    content: Vec<JsPart>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum JsPart {
    Text { text: String },
    Image { index: usize },
    Video { frames: Vec<usize>, fps: Option<f64> },
    Audio { index: usize, sample_rate: Option<u32>, channels: Option<usize> },
}

/// A model on the browser's GPU.
#[wasm_bindgen]
pub struct Model(ocellus::Model);

#[wasm_bindgen]
impl Model {
    /// Loads the files of a source from the store. `onProgress` gets `{ stage: "weights", done, total }` in bytes.
    pub async fn load(
        model: Files,
        adapter: Option<Files>,
        options: JsValue,
        #[wasm_bindgen(js_name = onProgress)] on_progress: Function,
    ) -> Result<Model, JsValue> {
        let loader = LoadOptions::loader(&options, adapter)?.on_progress(move |progress| {
            let update = match progress {
                LoadProgress::Weights { done, total } => json!({"stage": "weights", "done": done, "total": total}),
                LoadProgress::Note(text) => json!({"stage": "note", "text": text}),
                _ => return,
            };
            notify(&on_progress, &update);
        });
        loader.load_from(Box::new(StoreSource(model))).await.map(Self).map_err(error)
    }

    /// Says what a model holds, and what memory it needs for a `context` of so many tokens, from its configs and headers.
    pub async fn inspect(
        model: Files,
        adapter: Option<Files>,
        options: JsValue,
        context: JsValue,
    ) -> Result<JsValue, JsValue> {
        let context = from_js(&context, "invalid_option", "the context is invalid")?;
        let source = Box::new(StoreSource(model));
        to_js(&LoadOptions::loader(&options, adapter)?.inspect_from(source, context).await.map_err(error)?)
    }

    /// The adapter that runs it.
    #[wasm_bindgen(getter)]
    pub fn device(&self) -> String {
        self.0.device()
    }

    /// Its `family`, the `inputs` and `tasks` that it takes, whether it `converses`, and its `limits`.
    #[wasm_bindgen(getter)]
    pub fn description(&self) -> Result<JsValue, JsValue> {
        let inputs: Vec<_> = Input::ALL.iter().filter(|&&input| self.0.takes(input)).collect();
        let tasks: Vec<_> = self.0.tasks().iter().map(|task| task.tag()).collect();
        let (family, converses, limits) = (self.0.family(), self.0.converses(), self.0.limits());
        to_js(&json!({"family": family, "inputs": inputs, "tasks": tasks, "converses": converses, "limits": limits}))
    }

    /// The frames that a request would take of a video, so that the browser decodes no others.
    #[wasm_bindgen(js_name = sampledFrames)]
    pub fn sampled_frames(&self, request: JsValue, frames: usize, fps: f64) -> Result<Vec<usize>, JsValue> {
        self.0.sampled_frames(&read_request(&request, &[], self.0.limits())?, frames, Some(fps)).map_err(error)
    }

    /// Resolves to the answer. Parts other than text index `media`, which are encoded files or samples. `onEvent` gets progress, notes and
    /// text, and cancels by returning `false`.
    #[wasm_bindgen(unchecked_return_type = "Promise<any>")]
    pub fn generate(
        &self,
        request: JsValue,
        #[wasm_bindgen(unchecked_param_type = "(Uint8Array | Float32Array)[]")] media: Vec<JsValue>,
        #[wasm_bindgen(js_name = onEvent)] on_event: Function,
    ) -> Promise {
        // The answer has its own handle, so the model may be freed meanwhile.
        let model = self.0.clone();
        wasm_bindgen_futures::future_to_promise(async move {
            let mut generation = model.generate(read_request(&request, &media, model.limits())?);
            while let Some(event) = generation.next_event().await.map_err(error)? {
                let event = match event {
                    Event::Done(answer) => return to_js(&answer),
                    Event::Progress { stage, done, total } => {
                        json!({"type": "progress", "stage": stage, "done": done, "total": total})
                    }
                    Event::Heartbeat => json!({"type": "heartbeat"}),
                    Event::Window { start, end } => json!({"type": "window", "start": start, "end": end}),
                    Event::Task(task) => json!({"type": "task", "task": task.tag()}),
                    Event::Note(text) => json!({"type": "note", "text": text}),
                    Event::Text(text) => json!({"type": "text", "text": text}),
                    _ => continue,
                };
                if on_event.call1(&JsValue::NULL, &to_js(&event)?)? == JsValue::FALSE {
                    generation.cancel();
                }
            }
            unreachable!("a generation ends with its answer or an error")
        })
    }

    /// Resolves to the figures of `ocellus bench`.
    #[wasm_bindgen(unchecked_return_type = "Promise<any>")]
    pub fn benchmark(&self, workload: JsValue, counter: GpuCounter) -> Promise {
        let model = self.0.clone();
        wasm_bindgen_futures::future_to_promise(async move {
            let workload = from_js(&workload, "invalid_option", "the workload is invalid")?;
            to_js(&model.benchmark_with(workload, &counter).await.map_err(error)?)
        })
    }
}

fn read_request(request: &JsValue, media: &[JsValue], limits: Limits) -> Result<Request, JsValue> {
    let JsRequest { messages, options, config } = from_js(request, "invalid_request", "the request is invalid")?;
    let mut request = Request::new([]);
    if let Some(options) = options {
        let options = options.as_object().ok_or_else(|| coded("invalid_option", "the options must be an object"))?;
        request.options = Options::from_json(options).map_err(error)?;
    }
    request.config = config.as_ref().map(Config::from_json).transpose().map_err(error)?;
    limits.check(&request).map_err(error)?;
    let mut held = 0;
    for JsMessage { role, content } in messages {
        let mut message = Message::new(role);
        for part in content {
            let part = read_part(part, media, limits.media())?;
            held += part.decoded_bytes();
            limits.check_decoded(held).map_err(error)?;
            message.parts.push(part);
        }
        request.messages.push(message);
    }
    Ok(request)
}

fn read_part(part: JsPart, media: &[JsValue], limits: MediaLimits) -> Result<Part, JsValue> {
    let part = match part {
        JsPart::Text { text } => Ok(Part::Text(text)),
        JsPart::Image { index } => Image::decode_within(&read_file(media, index)?, limits).map(Part::Image),
        JsPart::Video { frames, fps } => {
            let frames = frames.into_iter().map(|index| read_file(media, index)).collect::<Result<_, _>>()?;
            Video::from_pictures_within(frames, fps, limits).map(Part::Video)
        }
        JsPart::Audio { index, sample_rate, channels } => {
            match (media.get(index).and_then(JsCast::dyn_ref::<Float32Array>), sample_rate) {
                (Some(samples), Some(rate)) => {
                    Audio::from_samples_within(&samples.to_vec(), rate, channels.unwrap_or(1), limits).map(Part::Audio)
                }
                (None, None) if channels.is_none() => {
                    Audio::decode_within(&read_file(media, index)?, limits).map(Part::Audio)
                }
                _ => {
                    let remedy = "give audio as a Float32Array with its sample_rate, or as a file without";
                    return Err(coded("invalid_request", remedy));
                }
            }
        }
    };
    part.map_err(error)
}

fn read_file(media: &[JsValue], index: usize) -> Result<Vec<u8>, JsValue> {
    let file = media
        .get(index)
        .and_then(JsCast::dyn_ref::<Uint8Array>)
        .ok_or_else(|| coded("invalid_request", &format!("a message names file {index}; pass it as a Uint8Array")))?;
    Ok(file.to_vec())
}
