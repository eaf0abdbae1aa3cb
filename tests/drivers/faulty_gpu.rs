//! Stands in for Vulkan's loader, and makes any GPU fail as drivers do.
//!
//! `FAULTY_GPU_LOADER` is the real loader. `FAULTY_GPU_MIB` limits the memory. `FAULTY_GPU_FAULT` names a fault, which
//! holds while the file `FAULTY_GPU_SWITCH` exists.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::transmute;
use std::path::Path;
use std::sync::{LazyLock, Mutex};

type Pointer = *const c_void;
type Lookup = unsafe extern "C" fn(Pointer, *const c_char) -> Pointer;

const OUT_OF_DEVICE_MEMORY: i32 = -2;
const INITIALIZATION_FAILED: i32 = -3;
const DEVICE_LOST: i32 = -4;
const UNKNOWN: i32 = -13;
const RTLD_NOW: c_int = 2;

/// Where `VkPhysicalDeviceProperties` has `limits.maxComputeWorkGroupInvocations`.
const INVOCATIONS_OFFSET: usize = 296 + 232;

/// The start of `VkMemoryAllocateInfo`.
#[repr(C)]
struct AllocateInfo {
    kind: u32,
    next: Pointer,
    size: u64,
}

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> Pointer;
    fn dlsym(library: Pointer, name: *const c_char) -> Pointer;
}

static INSTANCE_LOOKUP: LazyLock<Lookup> = LazyLock::new(|| unsafe {
    let library = dlopen(CString::new(env::var("FAULTY_GPU_LOADER").unwrap()).unwrap().as_ptr(), RTLD_NOW);
    assert!(!library.is_null());
    transmute(dlsym(library, c"vkGetInstanceProcAddr".as_ptr()))
});
/// The address of the real function behind each wrapper.
static REAL: Mutex<BTreeMap<&str, usize>> = Mutex::new(BTreeMap::new());
static SIZES: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

fn has(fault: &str) -> bool {
    env::var("FAULTY_GPU_FAULT").is_ok_and(|named| named == fault)
        && Path::new(&env::var("FAULTY_GPU_SWITCH").unwrap()).exists()
}

/// Declares wrappers of Vulkan's functions. In each body, `$real` calls the real one with the same arguments.
macro_rules! wrappers {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) -> $output:ty, |$real:ident| $body:expr;)*) => {
        $(#[allow(non_snake_case)]
        extern "C" fn $name($($argument: $kind),*) -> $output {
            let address = REAL.lock().unwrap()[stringify!($name)];
            let $real = || unsafe { transmute::<usize, unsafe extern "C" fn($($kind),*) -> $output>(address)($($argument),*) };
            $body
        })*

        fn wrapped(name: *const c_char, real: Pointer) -> Pointer {
            let name = unsafe { CStr::from_ptr(name) }.to_bytes();
            $(if name == stringify!($name).as_bytes() && !real.is_null() {
                REAL.lock().unwrap().insert(stringify!($name), real as usize);
                return $name as Pointer;
            })*
            real
        }
    };
}

#[unsafe(export_name = "vkGetInstanceProcAddr")]
unsafe extern "C" fn instance_lookup(instance: Pointer, name: *const c_char) -> Pointer {
    wrapped(name, unsafe { INSTANCE_LOOKUP(instance, name) })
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
    fn vkGetDeviceProcAddr(device: Pointer, name: *const c_char) -> Pointer, |real| wrapped(name, real());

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
