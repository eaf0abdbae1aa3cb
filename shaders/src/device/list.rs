//! What this machine has to compute on.

use serde::Serialize;
use wgpu::{Backends, DeviceType};

use super::open::{api_name, instance, is_software, largest_buffer, rank};
use super::{Device, DeviceChoice};

/// A GPU as one API offers it, or the CPU.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Adapter {
    /// What its driver calls it.
    pub name: String,
    /// `Vulkan`, `Metal`, `DX12` or `CPU`.
    pub api: &'static str,
    /// `discrete`, `integrated`, `virtual`, `software`, `other` or `cpu`.
    pub kind: &'static str,
    /// Its driver's name and version, as far as it gives them.
    pub driver: String,
    /// The largest buffer that is used on it.
    pub max_buffer_bytes: Option<u64>,
    /// The choices that open it.
    pub chosen_by: Vec<DeviceChoice>,
}

/// Every GPU, the preferred first, and then the CPU.
pub async fn adapters() -> Vec<Adapter> {
    let mut found = instance(Backends::PRIMARY).enumerate_adapters(Backends::PRIMARY).await;
    found.sort_by_key(rank);
    let has_hardware = found.first().is_some_and(|best| !is_software(best));
    let describe = |(index, adapter): (usize, &wgpu::Adapter)| {
        let info = adapter.get_info();
        let takes = |choice: &DeviceChoice| {
            let first = found.iter().position(|other| choice.backends().contains(other.get_info().backend.into()));
            first == Some(index) && (has_hardware || *choice != DeviceChoice::Auto)
        };
        let choices = [DeviceChoice::Auto, DeviceChoice::Vulkan, DeviceChoice::Metal, DeviceChoice::Dx12];
        Adapter {
            api: api_name(info.backend),
            kind: match info.device_type {
                _ if is_software(adapter) => "software",
                DeviceType::DiscreteGpu => "discrete",
                DeviceType::IntegratedGpu => "integrated",
                DeviceType::VirtualGpu => "virtual",
                _ => "other",
            },
            driver: format!("{} {}", info.driver, info.driver_info).trim().into(),
            name: info.name,
            max_buffer_bytes: Some(largest_buffer(adapter)),
            chosen_by: choices.into_iter().filter(takes).collect(),
        }
    };
    let cpu = Adapter {
        name: Device::cpu().name(),
        api: "CPU",
        kind: "cpu",
        driver: String::new(),
        max_buffer_bytes: None,
        chosen_by: (!has_hardware).then_some(DeviceChoice::Auto).into_iter().chain([DeviceChoice::Cpu]).collect(),
    };
    found.iter().enumerate().map(describe).chain([cpu]).collect()
}
