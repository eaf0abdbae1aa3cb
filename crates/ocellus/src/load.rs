//! The one loader, for every platform and family.
#![cfg_attr(
    target_family = "wasm",
    allow(clippy::arc_with_non_send_sync, reason = "natively these are shared by threads")
)]

use std::sync::Arc;

use ocellus_checkpoint::{Checkpoint, Shareable, Source};
use ocellus_models::{Family, Input, Network, Parts, Precision, Quantization, Tuning};
use ocellus_shaders::{Device, DeviceChoice, DeviceError, KernelClass};
use web_time::Instant;

use crate::advice::advice;
use crate::answer::milliseconds_since;
use crate::model::{Loaded, ReleaseOnDrop};
use crate::plan::Defaults;
use crate::survey::Subject;
use crate::text::{ChatTemplate, Tokenizer};
use crate::{Error, Inspection, Limits, Model, Startup, findings, generate, other_formats};

pub(crate) const NOTHING_TO_QUANTIZE: &str =
    "quantize has no effect, because the weights have as few bits already, or rows that are no multiple of 64 long";

/// How far loading has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`done` and `total` count bytes")]
pub enum LoadProgress<'a> {
    /// A file is coming from the hub.
    Download { file: &'a str, done: u64, total: u64 },
    /// The weights are going to the device, or to a local copy for later.
    Weights { done: u64, total: u64 },
    /// The GPU's driver is compiling the shaders.
    Shaders,
    /// Something that the user should know, such as a setting with no effect.
    Note(&'a str),
}

trait Observer: Fn(LoadProgress<'_>) + Shareable {}

impl<F: Fn(LoadProgress<'_>) + Shareable> Observer for F {}

#[derive(Clone)]
pub(crate) enum Adapter {
    #[cfg(not(target_family = "wasm"))]
    Named(String),
    Open(Arc<Checkpoint>),
}

/// Loads models with chosen settings.
#[derive(Clone, Default)]
#[must_use]
pub struct Loader {
    device: DeviceChoice,
    kernels: Option<KernelClass>,
    max_buffer_bytes: Option<u64>,
    inputs: Option<Vec<Input>>,
    limits: Limits,
    pub(crate) quantization: Quantization,
    pub(crate) adapter: Option<Adapter>,
    #[cfg(not(target_family = "wasm"))]
    pub(crate) revision: Option<String>,
    observer: Option<Arc<dyn Observer>>,
    /// Set by a pull, which drops the model unused.
    pub(crate) checks_only: bool,
}

impl Loader {
    /// A loader for the best device.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the device.
    pub fn device(self, device: DeviceChoice) -> Self {
        Self { device, ..self }
    }

    /// Forces a family of kernel shapes in place of the one that suits the adapter.
    pub fn kernels(self, class: KernelClass) -> Self {
        Self { kernels: Some(class), ..self }
    }

    /// Splits weights over buffers of at most this size, if it is below the device's own limit.
    pub fn max_buffer_bytes(self, bytes: u64) -> Self {
        Self { max_buffer_bytes: Some(bytes), ..self }
    }

    /// Names the kinds of input that will be used, beside text. Others are then refused, and their weights are not read.
    /// The hub's files come whole, so only those that hold nothing else are spared.
    pub fn inputs(self, inputs: impl IntoIterator<Item = Input>) -> Self {
        Self { inputs: Some(inputs.into_iter().collect()), ..self }
    }

    /// Raises or lowers the limits on the model's requests. Media are decoded before a model sees them, so give
    /// [`Limits::media`] to their constructors too.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Quantises the weights as they are read. Those that are affine at as few bits already, or whose rows are no multiple of 64
    /// long, stay as they are.
    pub fn quantize(self, language: Precision) -> Self {
        Self { quantization: Quantization { language, ..self.quantization }, ..self }
    }

    /// Gives the towers a precision of their own. Otherwise they have eight bits when the rest is quantised.
    pub fn quantize_towers(self, towers: Precision) -> Self {
        Self { quantization: Quantization { towers: Some(towers), ..self.quantization }, ..self }
    }

    /// Runs every request under the PEFT LoRA adapter in a folder or under a hub id.
    #[cfg(not(target_family = "wasm"))]
    pub fn adapter(self, adapter: impl Into<String>) -> Self {
        Self { adapter: Some(Adapter::Named(adapter.into())), ..self }
    }

    /// Runs every request under the PEFT LoRA adapter in any source of files.
    pub fn adapter_from(self, source: Box<dyn Source>) -> Self {
        Self { adapter: Some(Adapter::Open(Arc::new(Checkpoint::new(source)))), ..self }
    }

    /// Chooses a branch, tag or commit of a hub model.
    #[cfg(not(target_family = "wasm"))]
    pub fn revision(self, revision: impl Into<String>) -> Self {
        Self { revision: Some(revision.into()), ..self }
    }

    /// Reports progress, possibly from another thread.
    pub fn on_progress(self, observer: impl Fn(LoadProgress<'_>) + Shareable + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// Loads a folder, or a hub id through the standard hub cache.
    #[cfg(not(target_family = "wasm"))]
    pub async fn load(&self, model: &str) -> Result<Model, Error> {
        self.load_from(self.open(model, self.revision.as_deref())?).await
    }

    /// Loads from any source of files. Whatever can be refused quickly is checked before the weights are touched.
    pub async fn load_from(&self, source: Box<dyn Source>) -> Result<Model, Error> {
        let checkpoint = Arc::new(Checkpoint::new(source));
        other_formats::explained(&checkpoint, self.load_checkpoint(&checkpoint).await).await
    }

    #[cfg(not(target_family = "wasm"))]
    pub(crate) fn open(&self, model: &str, revision: Option<&str>) -> Result<Box<dyn Source>, Error> {
        Ok(ocellus_checkpoint::open_source(model, revision, self.download_observer())?)
    }

    #[cfg(not(target_family = "wasm"))]
    pub(crate) fn download_observer(&self) -> impl Fn(ocellus_checkpoint::Download<'_>) + Send + Sync + use<> {
        let loader = self.clone();
        move |download| {
            loader.report(LoadProgress::Download { file: download.file, done: download.done, total: download.total });
        }
    }

    /// With `headers_only`, nothing of a hub's adapter is downloaded whole.
    #[cfg_attr(target_family = "wasm", expect(unused_variables, reason = "a browser's sources fetch ranges"))]
    pub(crate) async fn tuning(&self, headers_only: bool) -> Result<Option<Arc<Tuning>>, Error> {
        let files = match &self.adapter {
            None => return Ok(None),
            #[cfg(not(target_family = "wasm"))]
            Some(Adapter::Named(name)) if headers_only => {
                Arc::new(Checkpoint::new(ocellus_checkpoint::open_headers(name, None)?))
            }
            #[cfg(not(target_family = "wasm"))]
            Some(Adapter::Named(name)) => Arc::new(Checkpoint::new(self.open(name, None)?)),
            Some(Adapter::Open(files)) => files.clone(),
        };
        Ok(Some(Arc::new(Tuning::read(files).await?)))
    }

    pub(crate) fn subject<'a>(
        &'a self,
        checkpoint: &'a Arc<Checkpoint>,
        config: &'a serde_json::Value,
        tuning: Option<&'a Arc<Tuning>>,
    ) -> Subject<'a> {
        Subject { checkpoint, config, inputs: self.inputs.as_deref().unwrap_or(Input::ALL), tuning }
    }

    /// Streams the weights to the device. If it fills up, the error names a precision that would fit.
    async fn upload(&self, subject: Subject<'_>, device: &Device) -> Result<Network, Error> {
        let (Subject { config, inputs, tuning, .. }, checkpoint) =
            (subject, &subject.checkpoint_to_load(self.quantization).await?);
        if !self.quantization.is_none() && Arc::ptr_eq(checkpoint, subject.checkpoint) {
            self.report(LoadProgress::Note(NOTHING_TO_QUANTIZE));
        }
        let progress = &|done: u64, total: u64| self.report(LoadProgress::Weights { done, total });
        let parts = Parts {
            checkpoint,
            config,
            device,
            progress,
            inputs,
            checks_only: self.checks_only,
            tuning,
            inventory: None,
        };
        match Family::of(config)?.load(parts).await.map_err(Error::from) {
            Err(Error::Device(DeviceError::OutOfMemory(_))) => {}
            outcome => return outcome,
        }
        let Inspection { memory, context, .. } = subject.inspect(None, self.quantization.towers).await?;
        Err(Error::DoesNotFit(advice(&memory, context, self.quantization.language, device.peak_memory().unwrap_or(0))))
    }

    async fn load_checkpoint(&self, checkpoint: &Arc<Checkpoint>) -> Result<Model, Error> {
        self.limits.validate()?;
        let mut start = Instant::now();
        let mut lap = move || milliseconds_since(std::mem::replace(&mut start, Instant::now()));
        let device = self.open_device().await?;
        let device_ms = lap();
        let _release = ReleaseOnDrop(device.clone());
        let config = checkpoint.required_json("config.json").await?;
        let family = Family::of(&config)?;
        let tokenizer_config = checkpoint.json("tokenizer_config.json").await?.unwrap_or_default();
        let tokenizer = Tokenizer::read(checkpoint, &tokenizer_config, family).await?;
        let template = ChatTemplate::read(checkpoint, &tokenizer_config).await?;
        let defaults = Defaults::read(checkpoint, &config, family, &tokenizer).await?;
        let parse_settings = findings::read_settings(checkpoint, family).await?;
        let files_ms = lap();

        let tuning = self.tuning(false).await?;
        let subject = self.subject(checkpoint, &config, tuning.as_ref());
        let (inputs, network) = (subject.inputs.to_vec(), self.upload(subject, &device).await?);
        let weights_ms = lap();
        if let Some(rehearsal) = device.rehearsal() {
            self.report(LoadProgress::Shaders);
            generate::rehearse(&rehearsal, &network.decoder).await?;
        }
        let startup = Startup { device_ms, files_ms, weights_ms, shaders_ms: lap(), first_token_ms: 0.0 };
        Ok(Model(Arc::new(Loaded {
            name: checkpoint.name(),
            device,
            network,
            inputs,
            limits: self.limits,
            thought_end: family.thought_end.and_then(|token| tokenizer.id(token)),
            boxes: family.boxes,
            parse_settings,
            tokenizer,
            template,
            defaults,
            config,
            startup,
            token_trie: Default::default(),
            conversation: Default::default(),
            _release,
        })))
    }

    async fn open_device(&self) -> Result<Device, Error> {
        let device = Device::open(self.device).await?.with_max_weight_buffer(self.max_buffer_bytes.unwrap_or(u64::MAX));
        Ok(match self.kernels {
            Some(class) => device.with_kernels(class),
            None => device,
        })
    }

    pub(crate) fn report(&self, progress: LoadProgress<'_>) {
        if let Some(observer) = &self.observer {
            observer(progress);
        }
    }
}
