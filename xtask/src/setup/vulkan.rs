//! A Vulkan device: the machine's GPU, or else Mesa's software driver, lavapipe.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, fs};

use anyhow::{Context, Result, bail};
use ash::vk;
use serde::{Deserialize, Serialize};

use super::conda::{self, Environment};
use super::debian;
use crate::paths::{self, Paths};
use crate::process::{Run, prepended};

const LAVAPIPE: Environment =
    Environment { name: "lavapipe", packages: &["mesa-lavapipe", "libvulkan-loader"], proof: "lib/libvulkan_lvp.so" };

/// The loader's two names for its list of drivers: the old one and the new.
const DRIVER_VARIABLES: [&str; 2] = ["VK_ICD_FILENAMES", "VK_DRIVER_FILES"];

const ADVICE: &str = "no Vulkan device. Install your GPU's Vulkan driver, or the loader and Mesa's software driver: \
    libvulkan1 and mesa-vulkan-drivers on Debian, vulkan-loader and mesa-vulkan-drivers on Fedora, \
    vulkan-icd-loader and vulkan-swrast on Arch, the Vulkan SDK on macOS";

/// Kinds of device, the fastest first.
#[derive(Clone, Copy, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Kind {
    Discrete,
    Integrated,
    Other,
    Software,
}

/// One device, as the loader lists it.
#[derive(Deserialize, Serialize)]
pub struct Device {
    /// Its place in the loader's list.
    pub index: usize,
    /// The name that its driver gives it.
    pub name: String,
    /// What kind of device it is.
    pub kind: Kind,
}

/// Variables to set for a program that uses Vulkan.
type Variables = Vec<(&'static str, OsString)>;

/// A device that was seen to load, with the environment in which it does.
pub struct Vulkan {
    /// The fastest device in that environment.
    pub device: Device,
    /// Only for programs that use the device. Chromium brings its own driver.
    pub variables: Variables,
}

impl Vulkan {
    /// Takes the driver that the user named, or a GPU, or the fastest software driver that can be had.
    pub fn get(paths: &Paths) -> Result<Self> {
        let system = Self::probe(Vec::new());
        if DRIVER_VARIABLES.iter().any(|name| env::var_os(name).is_some()) {
            return system.context("VK_ICD_FILENAMES or VK_DRIVER_FILES names no working driver: correct or unset it");
        }
        if !cfg!(target_os = "linux") || system.as_ref().is_ok_and(|system| system.device.kind != Kind::Software) {
            return system.context(ADVICE);
        }
        match Self::from_conda(paths, system.is_ok()) {
            Ok(Some(vulkan)) => return Ok(vulkan),
            Ok(None) => {}
            Err(error) => eprintln!("not using conda-forge's lavapipe: {error:#}"),
        }
        match system {
            Ok(system) => Ok(system),
            Err(_) if debian::is_present() => Self::from_debian(paths),
            Err(_) => bail!(ADVICE),
        }
    }

    /// conda-forge's lavapipe is newer than Debian's, and up to three times faster.
    fn from_conda(paths: &Paths, system_has_loader: bool) -> Result<Option<Self>> {
        let folder = match conda::PEER.existing(paths) {
            Some(folder) => Some(folder),
            None => LAVAPIPE.get(paths)?,
        };
        let Some(folder) = folder else { return Ok(None) };
        // The driver finds its own libraries. Putting all of conda's on the search path would replace the system's
        // in cargo and the linker too, so the loader, when it is needed, gets a folder to itself.
        let mut variables = driver_variables(&lavapipe_manifest(&folder.join("share"))?);
        if !system_has_loader {
            let loader = paths.tools.join("vulkan-loader");
            paths::make_once(&loader, &folder.to_string_lossy(), || {
                fs::copy(folder.join("lib/libvulkan.so.1"), loader.join("libvulkan.so.1"))?;
                Ok(())
            })?;
            variables.push(("LD_LIBRARY_PATH", prepended("LD_LIBRARY_PATH", [loader])?));
        }
        Self::probe(variables).map(Some)
    }

    fn from_debian(paths: &Paths) -> Result<Self> {
        let prefix = debian::provide(paths, "vulkan", &["libvulkan1", "mesa-vulkan-drivers"])?;
        if prefix == Path::new("/") {
            return Self::probe(Vec::new());
        }
        // The packaged manifest may name the driver by its installed path. A bare name goes by the search path.
        let mut manifest: serde_json::Value =
            serde_json::from_slice(&fs::read(lavapipe_manifest(&prefix.join("usr/share"))?)?)?;
        manifest["ICD"]["library_path"] = "libvulkan_lvp.so".into();
        let relocated = prefix.join("lavapipe.json");
        fs::write(&relocated, manifest.to_string())?;
        let mut variables = driver_variables(&relocated);
        variables.push(("LD_LIBRARY_PATH", prepended("LD_LIBRARY_PATH", debian::library_folders(&prefix))?));
        Self::probe(variables)
    }

    fn probe(variables: Variables) -> Result<Self> {
        let listing = Command::new(env::current_exe()?).arg("vulkan-devices").envs(variables.clone()).read()?;
        let devices: Vec<Device> = serde_json::from_str(&listing)?;
        let device = devices.into_iter().min_by_key(|device| device.kind).context("the loader lists no device")?;
        Ok(Self { device, variables })
    }
}

impl fmt::Display for Vulkan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.device.name)?;
        self.variables.iter().try_for_each(|(name, value)| write!(f, "\n{:13}{name}={}", "", value.display()))
    }
}

fn driver_variables(manifest: &Path) -> Variables {
    DRIVER_VARIABLES.map(|name| (name, manifest.into())).into()
}

fn lavapipe_manifest(share: &Path) -> Result<PathBuf> {
    paths::find(&share.join("vulkan/icd.d"), "lvp_icd")
}

/// Prints the devices that this process can see. A driver's files can be present and still fail to load.
pub fn print_devices() -> Result<()> {
    let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_1);
    // SAFETY: the loader outlives the instance, and every handle comes from that instance before it is destroyed.
    let properties: Vec<_> = unsafe {
        let loader = ash::Entry::load()?;
        let instance =
            loader.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None)?;
        let devices = instance.enumerate_physical_devices()?;
        let properties = devices.into_iter().map(|device| instance.get_physical_device_properties(device)).collect();
        instance.destroy_instance(None);
        properties
    };
    let mut devices = Vec::new();
    for (index, device) in properties.iter().enumerate() {
        let kind = match device.device_type {
            vk::PhysicalDeviceType::DISCRETE_GPU => Kind::Discrete,
            vk::PhysicalDeviceType::INTEGRATED_GPU => Kind::Integrated,
            vk::PhysicalDeviceType::CPU => Kind::Software,
            _ => Kind::Other,
        };
        devices.push(Device { index, name: device.device_name_as_c_str()?.to_string_lossy().into_owned(), kind });
    }
    println!("{}", serde_json::to_string(&devices)?);
    Ok(())
}
