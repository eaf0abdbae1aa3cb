//! The flags that choose a model and a device, which every subcommand that runs one has.

use clap::{Args, ValueEnum};
use ocellus::{DEFAULT_MODEL, DeviceChoice, Input, KernelClass, Loader, Model, Precision};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::progress::Progress;
use crate::{limits, terminal};

#[derive(Args)]
#[command(next_help_heading = "Model")]
pub struct ModelArguments {
    #[arg(long, value_name = "HUB_ID|FOLDER", help = format!("A hub id or a folder [default: {DEFAULT_MODEL}]"))]
    model: Option<String>,
    /// A branch, tag or commit of a hub model
    #[arg(long)]
    revision: Option<String>,
    /// `auto` takes a hardware GPU, else the CPU; a named API takes a software adapter too
    #[arg(long, value_enum, default_value_t = Device::Auto)]
    device: Device,
    /// Quantise the weights while they load; `none` keeps them as they are stored
    #[arg(long, value_name = "none|q8|q4", default_value_t)]
    quantize: Precision,
    /// The precision of the vision and audio towers [default: q8 when the rest is quantised]
    #[arg(long, value_name = "none|q8|q4")]
    quantize_towers: Option<Precision>,
    /// A PEFT LoRA adapter to apply
    #[arg(long, value_name = "HUB_ID|FOLDER")]
    adapter: Option<String>,
    /// Take only these kinds of input, and skip files that only others need: text, image, video, audio [default: all]
    #[arg(long, value_name = "KIND,...", value_delimiter = ',')]
    inputs: Option<Vec<Input>>,
    /// Force the kernels shaped for real GPUs, with or without subgroups, or for emulated ones
    #[arg(long, value_enum, env = "OCELLUS_KERNELS", hide_short_help = true)]
    kernels: Option<Kernels>,
    /// Split weights over buffers of at most this size
    #[arg(long, value_name = "N", env = "OCELLUS_MAX_BUFFER_BYTES", hide_short_help = true)]
    max_buffer_bytes: Option<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Device {
    Auto,
    Cpu,
    Vulkan,
    Metal,
    Dx12,
}

impl From<Device> for DeviceChoice {
    fn from(device: Device) -> Self {
        match device {
            Device::Auto => Self::Auto,
            Device::Cpu => Self::Cpu,
            Device::Vulkan => Self::Vulkan,
            Device::Metal => Self::Metal,
            Device::Dx12 => Self::Dx12,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Kernels {
    Subgroups,
    Hardware,
    Software,
}

impl ModelArguments {
    /// Asks `named` for the model if the command names none.
    pub fn fall_back_to(&mut self, named: impl FnOnce() -> Result<Option<String>, Failure>) -> Result<(), Failure> {
        if self.model.is_none() {
            self.model = named()?;
        }
        Ok(())
    }

    pub fn name(&self) -> &str {
        self.model.as_deref().unwrap_or(DEFAULT_MODEL)
    }

    /// The flags that decide which weights answer.
    pub fn weights(&self) -> Value {
        let towers = self.quantize_towers.map(Precision::name);
        let name = self.name().trim_end_matches(std::path::is_separator);
        json!([name, self.revision, self.adapter, self.quantize.name(), towers])
    }

    /// Whether `--inputs` leaves a kind of input in.
    pub fn wants(&self, kind: Input) -> bool {
        self.inputs.as_ref().is_none_or(|inputs| inputs.contains(&kind))
    }

    /// Loads the model, showing progress. [`Self::announce`] comes later, so that a refused request is one message.
    pub async fn load(&self) -> Result<Model, Failure> {
        let progress = Progress::default();
        let observer = progress.clone();
        let mut loader = Loader::new().on_progress(move |update| observer.loading(update)).device(self.device.into());
        loader = loader.limits(limits::get());
        loader = self.quantize_towers.into_iter().fold(loader.quantize(self.quantize), Loader::quantize_towers);
        if let Some(adapter) = &self.adapter {
            loader = loader.adapter(adapter);
        }
        if let Some(revision) = &self.revision {
            loader = loader.revision(revision);
        }
        if let Some(inputs) = &self.inputs {
            loader = loader.inputs(inputs.iter().copied());
        }
        if let Some(kernels) = self.kernels {
            loader = loader.kernels(match kernels {
                Kernels::Subgroups => KernelClass::Subgroups,
                Kernels::Hardware => KernelClass::Hardware,
                Kernels::Software => KernelClass::Software,
            });
        }
        if let Some(bytes) = self.max_buffer_bytes {
            loader = loader.max_buffer_bytes(bytes);
        }
        let model = loader.load(self.name()).await;
        progress.clear();
        Ok(model?)
    }

    /// Says which device runs the model.
    pub fn announce(&self, model: &Model) {
        terminal::note(&format!("Running {} on {}", self.name(), model.device()));
    }
}
