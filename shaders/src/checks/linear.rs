//! Checks of the products.

use burn::tensor::Tensor;

use super::Suite;
use super::data::{Data, norm};
use crate::linear::definition;
use crate::{Activation, Affine, Device, Fused, Limit, Operand, Scales, Storage, linear};

/// Which of the fused steps a case has. `norm` says whether it is centred.
#[derive(Clone, Copy, Debug, Default)]
struct Steps {
    norm: Option<bool>,
    bias: bool,
    /// The bias or the factor has a row for each token.
    by_token: bool,
    scale: Option<f32>,
    limit: Option<Limit>,
    factor: bool,
    activation: Option<Activation>,
    gated: bool,
    residual: bool,
}

/// One token, a few and many take different kernels, as do widths that are whole blocks and widths that are not.
pub(super) async fn check(suite: &mut Suite, tokens: usize) {
    let plain = Steps::default();
    let (silu, tanh) = (Some(Activation::Silu), Some(Activation::GeluTanh));
    let all = Steps {
        norm: Some(false),
        bias: true,
        activation: Some(Activation::Gelu),
        gated: true,
        residual: true,
        ..plain
    };
    let (clamped, sigmoid) = (Some(Limit::Clamp([-1.5, 2.0])), Some(Activation::Sigmoid));
    let affine = |bits, group, scales| Storage::Affine(Affine { bits, group, scales });
    let cases = [
        (Storage::Bf16, [131, 296], plain),
        (Storage::Bf16, [74, 40], Steps { norm: Some(false), activation: silu, gated: true, ..plain }),
        (Storage::Bf16, [33, 64], Steps { norm: Some(false), ..plain }),
        (Storage::Bf16, [30, 16], Steps { residual: true, ..plain }),
        (Storage::Bf16, [1, 1], Steps { bias: true, residual: true, ..plain }),
        (Storage::F16, [67, 72], Steps { norm: Some(true), bias: true, activation: tanh, ..plain }),
        (Storage::F16, [150, 37], all),
        (Storage::Fp8, [131, 296], Steps { residual: true, ..plain }),
        (Storage::Fp8, [74, 37], all),
        (affine(4, 64, Scales::Bf16), [134, 576], all),
        (affine(8, 32, Scales::F16), [129, 96], plain),
        (affine(4, 128, Scales::F32), [30, 384], plain),
        (Storage::F32, [69, 24], Steps { activation: Some(Activation::QuickGelu), residual: true, ..plain }),
        (Storage::F32, [5, if tokens > 4 { 43 } else { 275 }], Steps { norm: Some(false), ..plain }),
        (Storage::Bf16, [74, 40], Steps { by_token: true, scale: Some(0.5), ..all }),
        (Storage::Bf16, [67, 24], Steps { limit: clamped, activation: sigmoid, factor: true, by_token: true, ..plain }),
        (Storage::Bf16, [67, 24], Steps { limit: Some(Limit::Soft(3.0)), factor: true, ..plain }),
    ];
    for (storage, shape, steps) in cases {
        for split in [false, true] {
            check_one(suite, tokens, storage, shape, steps, split).await;
        }
    }
}

/// The CPU cuts products into groups of tokens and blocks of columns, which only these sizes cross.
pub(super) async fn check_cpu_blocks(suite: &mut Suite) {
    for tokens in [2, 4, 6, 12, 13, 24, 25] {
        check(suite, tokens).await;
    }
    let affine = |bits| (Storage::Affine(Affine { bits, group: 64, scales: Scales::Bf16 }), 1664);
    let plain = [Storage::Bf16, Storage::F16, Storage::F32, Storage::Fp8].map(|storage| (storage, 1601));
    for (storage, width) in plain.into_iter().chain([affine(4), affine(8)]) {
        for tokens in [1, 4, 530] {
            check_one(suite, tokens, storage, [50, width], Steps::default(), false).await;
        }
    }
}

async fn check_one(
    suite: &mut Suite,
    tokens: usize,
    storage: Storage,
    [rows, width]: [usize; 2],
    steps: Steps,
    split: bool,
) {
    let mut dense = Data::random(1, [rows, width], 4.0 / (width as f32).sqrt());
    let limit = if split { 2000 } else { u64::MAX };
    let weight = dense.pack(&suite.device.clone().with_max_weight_buffer(limit), storage);
    let run = |device: &Device, product: &dyn Fn(Tensor<2>, Fused) -> Tensor<2>| {
        let norm = steps.norm.map(|centred| norm(device, width, centred));
        let values = Data::random(2, [if steps.by_token { tokens } else { 1 }, rows + 5], 1.0).on(device);
        let operand = Operand { values: &values, first_column: 3 };
        let residual = steps
            .residual
            .then(|| Data::random(3, [tokens, if steps.gated { rows / 2 } else { rows }], 1.0).on(device));
        let fused = Fused {
            norm: norm.as_ref(),
            bias: steps.bias.then_some(operand),
            scale: steps.scale,
            limit: steps.limit,
            factor: steps.factor.then_some(operand),
            activation: steps.activation,
            gated: steps.gated,
            residual: residual.as_ref(),
        };
        product(Data::random(4, [tokens, width], 2.0).on(device), fused)
    };
    let actual = run(&suite.device, &|x, fused| linear(&suite.device, &x, &weight, fused));
    let expected = run(&suite.cpu, &|x, fused| definition(x, dense.on(&suite.cpu), fused));
    let name =
        format!("linear {tokens} x {width} x {rows}, {storage:?} in {} buffers, {steps:?}", weight.pieces().count());
    suite.compare(name, &actual, expected).await;
}
