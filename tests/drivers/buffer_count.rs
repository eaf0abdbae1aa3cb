//! Stands in for Vulkan's loader, and keeps the number and the bytes of the live buffers in `BUFFER_COUNT_FILE`, as a
//! JSON pair.

#[macro_use]
mod loader;

use std::collections::BTreeMap;
use std::env;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{LazyLock, Mutex};

use loader::Pointer;

/// The start of `VkBufferCreateInfo`.
#[repr(C)]
struct CreateInfo {
    kind: u32,
    next: Pointer,
    flags: u32,
    size: u64,
}

static SIZES: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
static FILE: LazyLock<File> = LazyLock::new(|| File::create(env::var_os("BUFFER_COUNT_FILE").unwrap()).unwrap());

wrappers! {
    fn vkCreateBuffer(device: Pointer, info: &CreateInfo, allocator: Pointer, buffer: *mut u64) -> i32, |real| {
        let status = real();
        if status == 0 {
            count(|sizes| sizes.insert(unsafe { *buffer }, info.size));
        }
        status
    };

    fn vkDestroyBuffer(device: Pointer, buffer: u64, allocator: Pointer) -> (), |real| {
        count(|sizes| sizes.remove(&buffer));
        real()
    };
}

/// The pair has a fixed width, so that one write replaces it.
fn count(change: impl FnOnce(&mut BTreeMap<u64, u64>) -> Option<u64>) {
    let mut sizes = SIZES.lock().unwrap();
    change(&mut sizes);
    let pair = format!("[{:20},{:20}]", sizes.len(), sizes.values().sum::<u64>());
    FILE.write_all_at(pair.as_bytes(), 0).unwrap();
}
