//! Finding an adapter and opening it.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use burn::backend::StreamId;
use cubecl::wgpu::{RuntimeOptions, WgpuSetup, try_init_device};
use serde::Serialize;
use wgpu::{Adapter, Backend, Backends, DeviceType, Instance};

use super::failure::Failure;
use super::reserved::Reserved;
use super::{Device, Gpu, lock};
use crate::DeviceError;

/// Which device to open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceChoice {
    /// A hardware GPU, else the CPU. In a browser, whichever adapter WebGPU offers.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The best Vulkan adapter, even a software one.
    Vulkan,
    /// The best Metal adapter.
    Metal,
    /// The best Direct3D 12 adapter, even a software one.
    Dx12,
}

impl DeviceChoice {
    /// The API that this system's GPUs speak, for when a software adapter is welcome too.
    pub const NATIVE_GPU: Self = if cfg!(target_vendor = "apple") {
        Self::Metal
    } else if cfg!(windows) {
        Self::Dx12
    } else {
        Self::Vulkan
    };

    pub(super) fn backends(self) -> Backends {
        match self {
            Self::Cpu => Backends::empty(),
            Self::Auto => Backends::PRIMARY,
            Self::Vulkan => Backends::VULKAN,
            Self::Metal => Backends::METAL,
            Self::Dx12 => Backends::DX12,
        }
    }
}

impl std::fmt::Display for DeviceChoice {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// cubecl never releases a device, so each is opened once and shared until it fails.
static OPENED: Mutex<Vec<(DeviceChoice, Arc<Gpu>)>> = Mutex::new(Vec::new());

/// More than any decode step has, so that a step is one submission.
const DISPATCHES_PER_SUBMIT: usize = 4096;

impl Device {
    /// Opens the chosen device.
    pub async fn open(choice: DeviceChoice) -> Result<Self, DeviceError> {
        if choice == DeviceChoice::Cpu {
            return Ok(Self::cpu());
        }
        let opened = || lock(&OPENED);
        let failed: Vec<_> = opened().extract_if(.., |(_, gpu)| gpu.failure.get().is_some()).collect();
        failed.into_iter().for_each(|(_, gpu)| gpu.retire());
        if let Some((_, gpu)) = opened().iter().find(|(made_for, _)| *made_for == choice) {
            return Ok(Self::on(gpu.clone()));
        }

        let instance = instance(choice.backends());
        let adapter = best_adapter(&instance, choice.backends()).await;
        let may_use_cpu = choice == DeviceChoice::Auto && !cfg!(target_family = "wasm");
        if may_use_cpu && adapter.as_ref().is_none_or(is_software) {
            return Ok(Self::cpu());
        }
        let gpu = match connect(instance, adapter.ok_or_else(|| absent(choice))?).await {
            Err(_) if may_use_cpu => return Ok(Self::cpu()),
            connected => Arc::new(connected?),
        };
        opened().push((choice, gpu.clone()));
        Ok(Self::on(gpu))
    }
}

async fn best_adapter(instance: &Instance, backends: Backends) -> Option<Adapter> {
    if cfg!(target_family = "wasm") {
        let power_preference = wgpu::PowerPreference::HighPerformance;
        return instance
            .request_adapter(&wgpu::RequestAdapterOptions { power_preference, ..Default::default() })
            .await
            .ok();
    }
    instance.enumerate_adapters(backends).await.into_iter().min_by_key(rank)
}

pub(super) fn instance(backends: Backends) -> Instance {
    Instance::new(wgpu::InstanceDescriptor { backends, ..wgpu::InstanceDescriptor::new_without_display_handle() })
}

/// The lowest is preferred.
pub(super) fn rank(adapter: &Adapter) -> u8 {
    match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu => 2,
        DeviceType::Other => 3,
        DeviceType::Cpu => 4,
    }
}

pub(super) fn api_name(backend: Backend) -> &'static str {
    match backend {
        Backend::Vulkan => "Vulkan",
        Backend::Metal => "Metal",
        Backend::Dx12 => "DX12",
        _ => "WebGPU",
    }
}

pub(super) fn largest_buffer(adapter: &Adapter) -> u64 {
    let offered = adapter.limits();
    offered.max_storage_buffer_binding_size.min(offered.max_buffer_size).min(1 << 30)
}

pub(super) fn is_software(adapter: &Adapter) -> bool {
    let info = adapter.get_info();
    info.device_type == DeviceType::Cpu || info.name.to_lowercase().contains("swiftshader")
}

fn absent(choice: DeviceChoice) -> DeviceError {
    let (api, remedy) = match choice {
        DeviceChoice::Vulkan => (
            "Vulkan",
            "install your GPU's Vulkan driver (mesa-vulkan-drivers on Debian), or choose the device `auto` or `cpu`",
        ),
        DeviceChoice::Metal => ("Metal", "Metal needs macOS; choose the device `auto` or `cpu`"),
        DeviceChoice::Dx12 => {
            ("DX12", "DX12 needs Windows and a current graphics driver; choose the device `auto` or `cpu`")
        }
        DeviceChoice::Auto | DeviceChoice::Cpu => {
            ("WebGPU", "use a browser with WebGPU and hardware acceleration on, from https or localhost")
        }
    };
    DeviceError::Unavailable { api, remedy: remedy.into() }
}

/// Refuses an adapter on which some kernel would fail.
fn check_adapter(adapter: &Adapter) -> Result<(), DeviceError> {
    if cfg!(target_family = "wasm") && !adapter.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
        // cubecl panics on such an adapter.
        return Err(DeviceError::Unsupported("lacks the feature `timestamp-query`".into()));
    }
    let offered = adapter.limits();
    let invocations = offered.max_compute_invocations_per_workgroup.min(offered.max_compute_workgroup_size_x);
    let limits = [
        ("storage buffers a shader", offered.max_storage_buffers_per_shader_stage, 8),
        ("invocations a workgroup", invocations, 256),
        ("bytes of workgroup memory", offered.max_compute_workgroup_storage_size, 16_384),
        ("workgroups a dimension", offered.max_compute_workgroups_per_dimension, 65_535),
        ("MiB a buffer", (largest_buffer(adapter) >> 20) as u32, 128),
    ];
    match limits.into_iter().find(|(_, has, needed)| has < needed) {
        Some((what, has, needed)) => {
            Err(DeviceError::Unsupported(format!("allows {has} {what}, and Ocellus needs {needed}")))
        }
        None => Ok(()),
    }
}

async fn connect(instance: Instance, adapter: Adapter) -> Result<Gpu, DeviceError> {
    let info = adapter.get_info();
    let api = api_name(info.backend);
    let refused = |cause: String| DeviceError::Unavailable {
        api,
        remedy: format!("{cause}; update the graphics driver or the browser, or {}", DeviceError::LAST_RESORT),
    };
    check_adapter(&adapter)?;

    // Every limit but the buffer sizes stays at WebGPU's minimum, so that each device runs what all of them must.
    let (offered, max_buffer) = (adapter.limits(), largest_buffer(&adapter));
    let features = adapter.features() & (wgpu::Features::SUBGROUP | wgpu::Features::TIMESTAMP_QUERY);
    let descriptor = wgpu::DeviceDescriptor {
        required_features: features,
        required_limits: wgpu::Limits {
            max_storage_buffer_binding_size: max_buffer,
            max_buffer_size: max_buffer,
            ..wgpu::Limits::defaults()
        }
        .or_worse_values_from(&offered),
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    let (device, queue) = adapter.request_device(&descriptor).await.map_err(|error| refused(error.to_string()))?;

    let software = is_software(&adapter);
    let setup = WgpuSetup { instance, adapter, device: device.clone(), queue, backend: info.backend };
    let options =
        RuntimeOptions::with_tasks_max(Some(DISPATCHES_PER_SUBMIT)).map_err(|error| refused(error.to_string()))?;
    let id = try_init_device(setup, options).map_err(|error| refused(error.to_string()))?;
    let mut client = cubecl::Device::Wgpu(id.clone()).client();
    // SAFETY: all work on this device goes through this client, so one stream orders it whichever thread calls.
    unsafe { client.set_stream(StreamId::allocate()) };

    let name = match (info.name.as_str(), software) {
        ("", false) => api.to_string(),
        ("", true) => format!("{api} (software)"),
        (name, false) => format!("{name} ({api})"),
        (name, true) => format!("{name} ({api}, software)"),
    };
    Ok(Gpu {
        id,
        name,
        software,
        // A browser may keep the name of its software adapter to itself.
        swiftshader: software && (cfg!(target_family = "wasm") || info.name.to_lowercase().contains("swiftshader")),
        subgroups: features.contains(wgpu::Features::SUBGROUP) && !cfg!(target_family = "wasm"),
        max_buffer,
        client: Mutex::new(client),
        failure: Failure::watch(&device),
        device,
        reserved: Reserved::default(),
        peak_bytes: AtomicU64::new(0),
        traffic: Mutex::default(),
        reads: Arc::default(),
    })
}
