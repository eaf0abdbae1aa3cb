//! Stands in for Vulkan's loader, and makes any GPU fail as drivers do.
//!
//! `FAULTY_GPU_MIB` limits the memory. `FAULTY_GPU_FAULT` names a fault, which holds while the file `FAULTY_GPU_SWITCH`
//! exists. With `FAULTY_GPU_RESETS`, opening a device waits until that file is gone.

#[macro_use]
mod loader;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, thread};

use loader::Pointer;

const OUT_OF_DEVICE_MEMORY: i32 = -2;
const INITIALIZATION_FAILED: i32 = -3;
const DEVICE_LOST: i32 = -4;
const UNKNOWN: i32 = -13;

/// Where `VkPhysicalDeviceProperties` has `limits.maxComputeWorkGroupInvocations`.
const INVOCATIONS_OFFSET: usize = 296 + 232;

/// The start of `VkMemoryAllocateInfo`.
#[repr(C)]
struct AllocateInfo {
    kind: u32,
    next: Pointer,
    size: u64,
}

static SIZES: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

fn is_switched_on() -> bool {
    Path::new(&env::var("FAULTY_GPU_SWITCH").unwrap()).exists()
}

fn has(fault: &str) -> bool {
    env::var("FAULTY_GPU_FAULT").is_ok_and(|named| named == fault) && is_switched_on()
}

/// The work itself ends, so that the real driver is at rest.
fn after_waiting(status: i32) -> i32 {
    if has("lost in a wait") { DEVICE_LOST } else { status }
}

fn allocate(size: u64, memory: *const u64, real: impl FnOnce() -> i32) -> i32 {
    let budget = env::var("FAULTY_GPU_MIB").map_or(u64::MAX, |mib| mib.parse::<u64>().unwrap() << 20);
    let mut sizes = SIZES.lock().unwrap();
    let status = if sizes.values().sum::<u64>() + size > budget { OUT_OF_DEVICE_MEMORY } else { real() };
    if status == 0 {
        sizes.insert(unsafe { *memory }, size);
    }
    status
}

wrappers! {
    fn vkEnumeratePhysicalDevices(instance: Pointer, count: *mut u32, devices: Pointer) -> i32, |real| {
        if !has("no adapter") {
            return real();
        }
        unsafe { count.write(0) };
        0
    };

    fn vkGetPhysicalDeviceProperties(adapter: Pointer, properties: *mut u8) -> (), |real| {
        real();
        if has("low limits") {
            unsafe { properties.add(INVOCATIONS_OFFSET).cast::<u32>().write(128) };
        }
    };

    fn vkCreateDevice(adapter: Pointer, info: Pointer, allocator: Pointer, device: Pointer) -> i32, |real| {
        while env::var_os("FAULTY_GPU_RESETS").is_some() && is_switched_on() {
            thread::sleep(Duration::from_millis(10));
        }
        if has("no device") { INITIALIZATION_FAILED } else { real() }
    };

    fn vkCreateComputePipelines(
        device: Pointer, cache: u64, count: u32, infos: Pointer, allocator: Pointer, pipelines: *mut u64
    ) -> i32, |real| {
        // The first few may be those that wgpu makes for itself while it opens the device.
        static MADE: Mutex<u32> = Mutex::new(0);
        let mut made = MADE.lock().unwrap();
        *made += 1;
        if *made <= 4 || !has("shader") {
            return real();
        }
        unsafe { pipelines.write_bytes(0, count as usize) };
        UNKNOWN
    };

    fn vkAllocateMemory(device: Pointer, info: &AllocateInfo, allocator: Pointer, memory: *mut u64) -> i32, |real| {
        allocate(info.size, memory, real)
    };

    fn vkFreeMemory(device: Pointer, memory: u64, allocator: Pointer) -> (), |real| {
        SIZES.lock().unwrap().remove(&memory);
        real()
    };

    fn vkCreateBuffer(device: Pointer, info: Pointer, allocator: Pointer, buffer: Pointer) -> i32, |real| {
        if has("full") { OUT_OF_DEVICE_MEMORY } else { real() }
    };

    fn vkQueueSubmit(queue: Pointer, count: u32, submissions: Pointer, fence: u64) -> i32, |real| {
        if has("lost at a submission") { DEVICE_LOST } else { real() }
    };

    fn vkWaitSemaphores(device: Pointer, info: Pointer, timeout: u64) -> i32, |real| after_waiting(real());

    fn vkWaitSemaphoresKHR(device: Pointer, info: Pointer, timeout: u64) -> i32, |real| after_waiting(real());

    fn vkWaitForFences(device: Pointer, count: u32, fences: Pointer, all: u32, timeout: u64) -> i32, |real| {
        after_waiting(real())
    };
}
