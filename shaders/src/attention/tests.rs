//! Attention that is too much for one submission. The kernel checks compare a single dispatch with the definition.

use futures_lite::future::block_on;

use super::{Heads, KeysAndValues, Layout, attend_on_gpu, attention};
use crate::{Device, DeviceChoice, KernelClass, Meter};

fn gpu() -> Device {
    block_on(Device::open(DeviceChoice::NATIVE_GPU)).unwrap()
}

#[test]
fn groups_of_heads_give_what_one_dispatch_gives() {
    let (heads, rows) = (Heads::new(6, 2, 8), 40);
    let columns = heads.query_width() + 2 * heads.key_width();
    for class in [KernelClass::Hardware, KernelClass::Software] {
        let device = gpu().with_kernels(class).guarded();
        let qkv = device.floats((0..rows * columns).map(|index| (index as f32).sin()).collect(), [rows, columns]);
        let source = KeysAndValues { tensor: &qkv, rows: 0..rows, causal_window: Some(rows) };
        let layout = Layout::new(&qkv, &source, heads);
        // Four heads end in the middle of those that share a key.
        let [whole, split] = [6, 4].map(|at_once| {
            block_on(device.read(&attend_on_gpu(&device, [&qkv, &qkv], layout, heads.width, None, at_once))).unwrap()
        });
        assert_eq!(whole, split, "{class:?}");
        assert!(block_on(device.guards_intact()).unwrap());
    }
}

#[test]
fn ten_times_the_keys_take_more_submissions_and_no_larger_ones() {
    let (device, heads) = (gpu(), Heads::new(64, 1, 32));
    let queries = device.empty([1024, heads.query_width()]);
    let [short, long] = [8_192, 81_920].map(|keys| {
        let (meter, cache) = (Meter::counting(&device), device.empty([keys, 2 * heads.key_width()]));
        let source = KeysAndValues { tensor: &cache, rows: 0..keys, causal_window: None };
        let _ = attention(meter.device(), &queries, source, heads);
        (meter.dispatches(), meter.largest_submission())
    });
    // The meter counts additions too.
    assert_eq!(short, (1, 2 * Heads::DISPATCH_WORK));
    assert!(long.0 >= 10 && long.1 <= short.1, "{long:?}");
}
