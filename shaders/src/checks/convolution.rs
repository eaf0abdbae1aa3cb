//! Checks of the convolution, whose CPU path is its definition.

use super::Suite;
use super::data::Data;
use crate::{Activation, Convolution, Device, Sweep, convolve};

pub(super) async fn check(suite: &mut Suite) {
    if !suite.device.is_gpu() {
        return;
    }
    let halving = Sweep { taps: 3, stride: 2, padding: [1, 1] };
    let (causal, pooling) =
        (Sweep { taps: 5, stride: 1, padding: [4, 0] }, Sweep { taps: 9, stride: 9, padding: [0, 0] });
    // The grid, the input and output channels, the groups, the sweeps and the activation.
    let cases = [
        ([21, 10], [1, 13], 1, [halving; 2], Some(Activation::Relu)),
        ([8, 7], [13, 6], 1, [halving; 2], None),
        ([1, 5], [12, 12], 12, [halving; 2], None),
        ([37, 1], [11, 22], 11, [causal, Sweep::POINT], Some(Activation::Silu)),
        ([2, 1], [7, 7], 7, [causal, Sweep::POINT], None),
        ([45, 1], [7, 7], 7, [pooling, Sweep::POINT], None),
    ];
    for ([rows, columns], [inputs, outputs], groups, sweeps, activation) in cases {
        let weight = Data::random(1, [outputs, inputs / groups, sweeps[0].taps, sweeps[1].taps], 1.0);
        let run = |device: &Device| {
            let filter =
                Convolution::new(device, &weight.values, Data::random(2, [outputs], 1.0).values, groups, sweeps);
            convolve(device, &Data::random(3, [rows * columns, inputs], 2.0).on(device), columns, &filter, activation)
        };
        let (actual, expected) = (run(&suite.device), run(&suite.cpu));
        suite
            .compare(
                format!("convolution of {rows} x {columns} with {:?}, {sweeps:?}", weight.shape),
                &actual,
                expected,
            )
            .await;
    }
}
