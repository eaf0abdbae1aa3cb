//! Checks of the convolution.

use super::Suite;
use super::data::Data;
use crate::convolve::definition;
use crate::{Activation, Convolution, Device, Sweep, convolve};

pub(super) async fn check(suite: &mut Suite) {
    let halving = Sweep { taps: 3, stride: 2, padding: [1, 1] };
    let same = Sweep { stride: 1, ..halving };
    let (causal, pooling) =
        (Sweep { taps: 5, stride: 1, padding: [4, 0] }, Sweep { taps: 9, stride: 9, padding: [0, 0] });
    // The grid, the input and output channels, the groups, the sweeps and the activation.
    let cases = [
        ([21, 10], [1, 13], 1, [halving; 2], Some(Activation::Relu)),
        ([8, 7], [13, 6], 1, [halving; 2], None),
        ([9, 5], [6, 16], 2, [halving; 2], None),
        ([1, 5], [12, 12], 12, [halving; 2], None),
        ([7, 9], [20, 20], 20, [same; 2], None),
        ([5, 2], [8, 8], 8, [causal, same], Some(Activation::Silu)),
        ([37, 1], [11, 22], 11, [causal, Sweep::POINT], Some(Activation::Silu)),
        ([2, 1], [7, 7], 7, [causal, Sweep::POINT], None),
        ([45, 1], [7, 7], 7, [pooling, Sweep::POINT], None),
    ];
    for ([rows, columns], [inputs, outputs], groups, sweeps, activation) in cases {
        let weight = Data::random(1, [outputs, inputs / groups, sweeps[0].taps, sweeps[1].taps], 1.0);
        let x = Data::random(3, [rows * columns, inputs], 2.0);
        let filter = |device: &Device| {
            Convolution::new(device, &weight.values, Data::random(2, [outputs], 1.0).values, groups, sweeps)
        };
        let actual = convolve(&suite.device, &x.on(&suite.device), columns, &filter(&suite.device), activation);
        let expected = definition(x.on(&suite.cpu), columns, &filter(&suite.cpu), activation);
        suite
            .compare(
                format!("convolution of {rows} x {columns} with {:?}, {sweeps:?}", weight.shape),
                &actual,
                expected,
            )
            .await;
    }
}
