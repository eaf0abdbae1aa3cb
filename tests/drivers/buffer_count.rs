//! Stands in for Vulkan's loader, and keeps the number and the bytes of the live buffers in `BUFFER_COUNT_FILE`, as a
//! JSON pair. `BUFFER_COUNT_LOADER` is the real one.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::File;
use std::mem::transmute;
use std::os::unix::fs::FileExt;
use std::sync::{LazyLock, Mutex, OnceLock};

type Pointer = *const c_void;
type Lookup = unsafe extern "C" fn(Pointer, *const c_char) -> Pointer;
type Create = unsafe extern "C" fn(Pointer, &CreateInfo, Pointer, &mut u64) -> i32;
type Destroy = unsafe extern "C" fn(Pointer, u64, Pointer);

const RTLD_NOW: c_int = 2;

/// The start of `VkBufferCreateInfo`.
#[repr(C)]
struct CreateInfo {
    kind: u32,
    next: Pointer,
    flags: u32,
    size: u64,
}

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> Pointer;
    fn dlsym(library: Pointer, name: *const c_char) -> Pointer;
}

static INSTANCE_LOOKUP: LazyLock<Lookup> = LazyLock::new(|| unsafe {
    let library = dlopen(CString::new(env::var("BUFFER_COUNT_LOADER").unwrap()).unwrap().as_ptr(), RTLD_NOW);
    assert!(!library.is_null());
    transmute(dlsym(library, c"vkGetInstanceProcAddr".as_ptr()))
});
static DEVICE_LOOKUP: OnceLock<Lookup> = OnceLock::new();
static SIZES: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
static FILE: LazyLock<File> = LazyLock::new(|| File::create(env::var_os("BUFFER_COUNT_FILE").unwrap()).unwrap());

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
        b"vkCreateBuffer" => create as Pointer,
        b"vkDestroyBuffer" => destroy as Pointer,
        _ => unsafe { real(device, CStr::from_ptr(name)) },
    }
}

unsafe fn real(device: Pointer, name: &CStr) -> Pointer {
    unsafe { DEVICE_LOOKUP.get().unwrap()(device, name.as_ptr()) }
}

unsafe extern "C" fn create(device: Pointer, info: &CreateInfo, allocator: Pointer, buffer: &mut u64) -> i32 {
    let status = unsafe { transmute::<_, Create>(real(device, c"vkCreateBuffer"))(device, info, allocator, buffer) };
    if status == 0 {
        count(|sizes| sizes.insert(*buffer, info.size));
    }
    status
}

unsafe extern "C" fn destroy(device: Pointer, buffer: u64, allocator: Pointer) {
    count(|sizes| sizes.remove(&buffer));
    unsafe { transmute::<_, Destroy>(real(device, c"vkDestroyBuffer"))(device, buffer, allocator) }
}

/// The pair has a fixed width, so that one write replaces it.
fn count(change: impl FnOnce(&mut BTreeMap<u64, u64>) -> Option<u64>) {
    let mut sizes = SIZES.lock().unwrap();
    change(&mut sizes);
    let pair = format!("[{:20},{:20}]", sizes.len(), sizes.values().sum::<u64>());
    FILE.write_all_at(pair.as_bytes(), 0).unwrap();
}
