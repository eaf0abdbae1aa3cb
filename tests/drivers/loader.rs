//! What makes a library a stand-in for Vulkan's loader. `REAL_VULKAN_LOADER` is the one that it passes calls on to.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::transmute;
use std::sync::{LazyLock, Mutex};

pub type Pointer = *const c_void;
type Lookup = unsafe extern "C" fn(Pointer, *const c_char) -> Pointer;

const RTLD_NOW: c_int = 2;
const DEVICE_LOOKUP: &str = "vkGetDeviceProcAddr";

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> Pointer;
    fn dlsym(library: Pointer, name: *const c_char) -> Pointer;
}

static INSTANCE_LOOKUP: LazyLock<Lookup> = LazyLock::new(|| unsafe {
    let library = dlopen(CString::new(env::var("REAL_VULKAN_LOADER").unwrap()).unwrap().as_ptr(), RTLD_NOW);
    assert!(!library.is_null());
    transmute(dlsym(library, c"vkGetInstanceProcAddr".as_ptr()))
});
static REAL: Mutex<BTreeMap<&str, usize>> = Mutex::new(BTreeMap::new());

/// Declares the library's wrappers of Vulkan's functions. In each body, `$real` calls the real one with the same arguments.
macro_rules! wrappers {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) -> $output:ty, |$real:ident| $body:expr;)*) => {
        $(#[allow(non_snake_case)]
        extern "C" fn $name($($argument: $kind),*) -> $output {
            let address = loader::real_address(stringify!($name));
            let $real = || unsafe {
                std::mem::transmute::<usize, unsafe extern "C" fn($($kind),*) -> $output>(address)($($argument),*)
            };
            $body
        })*

        const WRAPPERS: &[(&str, loader::Pointer)] = &[$((stringify!($name), $name as loader::Pointer)),*];
    };
}

pub fn real_address(name: &str) -> usize {
    REAL.lock().unwrap()[name]
}

fn wrapped(name: *const c_char, real: Pointer) -> Pointer {
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    let mut wrappers = crate::WRAPPERS.iter().copied().chain([(DEVICE_LOOKUP, device_lookup as Pointer)]);
    match wrappers.find(|(own, _)| own.as_bytes() == name) {
        Some((name, wrapper)) if !real.is_null() => {
            REAL.lock().unwrap().insert(name, real as usize);
            wrapper
        }
        _ => real,
    }
}

#[unsafe(export_name = "vkGetInstanceProcAddr")]
unsafe extern "C" fn instance_lookup(instance: Pointer, name: *const c_char) -> Pointer {
    wrapped(name, unsafe { INSTANCE_LOOKUP(instance, name) })
}

unsafe extern "C" fn device_lookup(device: Pointer, name: *const c_char) -> Pointer {
    wrapped(name, unsafe { transmute::<usize, Lookup>(real_address(DEVICE_LOOKUP))(device, name) })
}
