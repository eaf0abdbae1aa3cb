//! Stands in for Vulkan's loader, and gives any GPU only `SMALL_GPU_MIB` of memory. `SMALL_GPU_LOADER` is the real one.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::transmute;
use std::sync::{LazyLock, Mutex, OnceLock};

type Pointer = *const c_void;
type Lookup = unsafe extern "C" fn(Pointer, *const c_char) -> Pointer;
type Allocate = unsafe extern "C" fn(Pointer, &AllocateInfo, Pointer, &mut u64) -> i32;
type Free = unsafe extern "C" fn(Pointer, u64, Pointer);

const OUT_OF_DEVICE_MEMORY: i32 = -2;
const RTLD_NOW: c_int = 2;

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
    let library = dlopen(CString::new(env::var("SMALL_GPU_LOADER").unwrap()).unwrap().as_ptr(), RTLD_NOW);
    assert!(!library.is_null());
    transmute(dlsym(library, c"vkGetInstanceProcAddr".as_ptr()))
});
static DEVICE_LOOKUP: OnceLock<Lookup> = OnceLock::new();
static SIZES: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

#[unsafe(export_name = "vkGetInstanceProcAddr")]
unsafe extern "C" fn instance_lookup(instance: Pointer, name: *const c_char) -> Pointer {
    unsafe {
        let real = INSTANCE_LOOKUP(instance, name);
        if real.is_null() || CStr::from_ptr(name) != c"vkGetDeviceProcAddr" {
            return real;
        }
        DEVICE_LOOKUP.get_or_init(|| transmute(real));
        device_lookup as Pointer
    }
}

unsafe extern "C" fn device_lookup(device: Pointer, name: *const c_char) -> Pointer {
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"vkAllocateMemory" => allocate as Pointer,
        b"vkFreeMemory" => free as Pointer,
        _ => unsafe { real(device, CStr::from_ptr(name)) },
    }
}

unsafe fn real(device: Pointer, name: &CStr) -> Pointer {
    unsafe { DEVICE_LOOKUP.get().unwrap()(device, name.as_ptr()) }
}

unsafe extern "C" fn allocate(device: Pointer, info: &AllocateInfo, allocator: Pointer, memory: &mut u64) -> i32 {
    let (mut sizes, budget) = (SIZES.lock().unwrap(), env::var("SMALL_GPU_MIB").unwrap().parse::<u64>().unwrap() << 20);
    if sizes.values().sum::<u64>() + info.size > budget {
        return OUT_OF_DEVICE_MEMORY;
    }
    let status =
        unsafe { transmute::<_, Allocate>(real(device, c"vkAllocateMemory"))(device, info, allocator, memory) };
    if status == 0 {
        sizes.insert(*memory, info.size);
    }
    status
}

unsafe extern "C" fn free(device: Pointer, memory: u64, allocator: Pointer) {
    SIZES.lock().unwrap().remove(&memory);
    unsafe { transmute::<_, Free>(real(device, c"vkFreeMemory"))(device, memory, allocator) }
}
