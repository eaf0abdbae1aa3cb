//! Every kernel against its definition in plain burn, over seeded and awkward shapes.
//!
//! The checks are part of the library so that the same ones run natively and in a browser. Buffers have guard zones
//! and outputs start as NaN, so a stray write, a stray read and a missing write all fail.

mod attention;
mod convolution;
mod data;
mod linear;
mod rows;
mod sample;

use std::pin::Pin;

use burn::tensor::Tensor;

use crate::{Device, DeviceError, KernelClass};

/// The outcome of one check.
#[derive(Clone, Debug)]
pub struct Check {
    /// The operation, its variant and its shape.
    pub name: String,
    /// What was wrong, if anything.
    pub failure: Option<String>,
}

/// Checks every kernel that `device` can run, in each class of kernel shapes.
pub async fn check_kernels(device: &Device) -> Vec<Check> {
    check_kernels_with_progress(device, |_, _| {}).await
}

/// The same, reporting how many groups of checks are done, and how many there are.
pub async fn check_kernels_with_progress(device: &Device, mut on_progress: impl FnMut(usize, usize)) -> Vec<Check> {
    let classes = [(KernelClass::Hardware, "hardware "), (KernelClass::Software, "software ")];
    let classes = if device.is_gpu() { &classes[..] } else { &[(KernelClass::Software, "")] };
    let shared = SHARED.iter().map(|group| (group, (device.class(), "")));
    let by_class = classes.iter().flat_map(|&class| BY_TEAM.iter().chain(BY_CLASS).map(move |group| (group, class)));
    let shuffled = BY_TEAM.iter().filter(|_| device.has_subgroups());
    let shuffled = shuffled.map(|group| (group, (KernelClass::Subgroups, "subgroups ")));
    let on_cpu = CPU_ONLY.iter().filter(|_| !device.is_gpu()).map(|group| (group, classes[0]));
    let groups: Vec<_> = shared.chain(by_class).chain(shuffled).chain(on_cpu).collect();

    let mut suite = Suite { device: device.guarded(), cpu: Device::cpu(), prefix: "", checks: Vec::new() };
    for (done, &(group, (class, prefix))) in groups.iter().enumerate() {
        on_progress(done, groups.len());
        (suite.device, suite.prefix) = (suite.device.with_kernels(class), prefix);
        group(&mut suite).await;
    }
    on_progress(groups.len(), groups.len());
    suite.checks
}

type Group = for<'a> fn(&'a mut Suite) -> Pin<Box<dyn Future<Output = ()> + 'a>>;

/// The kernels that have one shape.
const SHARED: &[Group] = &[
    |suite| Box::pin(rows::check_shared(suite)),
    |suite| Box::pin(attention::check_channels(suite)),
    |suite| Box::pin(sample::check(suite)),
    |suite| Box::pin(convolution::check(suite)),
];

/// Those that sum over teams, and so have one for subgroups too.
const BY_TEAM: &[Group] = &[
    |suite| Box::pin(rows::check_norms(suite)),
    |suite| Box::pin(linear::check(suite, 1)),
    |suite| Box::pin(linear::check(suite, 3)),
];

/// The others that have one for real GPUs and one for software.
const BY_CLASS: &[Group] = &[
    |suite| Box::pin(attention::check_decode(suite)),
    |suite| Box::pin(attention::check_cross(suite)),
    |suite| Box::pin(linear::check(suite, 70)),
    |suite| Box::pin(attention::check_flash(suite)),
    |suite| Box::pin(attention::check_biased(suite)),
    |suite| Box::pin(attention::check_windows(suite)),
];

const CPU_ONLY: &[Group] = &[|suite| Box::pin(linear::check_cpu_blocks(suite))];

struct Suite {
    /// The device under test.
    device: Device,
    /// Where the definitions run.
    cpu: Device,
    prefix: &'static str,
    checks: Vec<Check>,
}

/// Allowed error, relative to one plus the expected magnitude: sums of `f32` in another order, and no more.
const TOLERANCE: f32 = 5e-5;

impl Suite {
    async fn compare(&mut self, name: String, actual: &Tensor<2>, expected: Tensor<2>) {
        let difference = self.difference(actual, expected, TOLERANCE).await;
        self.report(name, difference).await;
    }

    /// Describes the first value of `actual` that is not as expected.
    async fn difference(
        &self,
        actual: &Tensor<2>,
        expected: Tensor<2>,
        tolerance: f32,
    ) -> Result<Option<String>, DeviceError> {
        if actual.dims() != expected.dims() {
            return Ok(Some(format!("the shape is {:?}, not {:?}", actual.dims(), expected.dims())));
        }
        let width = actual.dims()[1];
        let (actual, expected) = (self.device.read(actual).await?, self.cpu.read(&expected).await?);
        let close = |a: f32, e: f32| (a - e).abs() <= tolerance * (1.0 + e.abs());
        let wrong = actual.iter().zip(&expected).position(|(&a, &e)| !close(a, e));
        Ok(wrong.map(|at| format!("row {}, column {} is {}, not {}", at / width, at % width, actual[at], expected[at])))
    }

    async fn report(&mut self, name: String, difference: Result<Option<String>, DeviceError>) {
        let failure = match (difference, self.device.guards_intact().await) {
            (Err(error), _) | (_, Err(error)) => Some(error.to_string()),
            (_, Ok(false)) => Some("it wrote past the end of a buffer".into()),
            (Ok(difference), Ok(true)) => difference,
        };
        self.checks.push(Check { name: format!("{}{name}", self.prefix), failure });
    }
}

#[cfg(all(test, not(target_family = "wasm")))]
mod tests {
    use futures_lite::future::block_on;

    use super::*;
    use crate::DeviceChoice;

    #[test]
    fn the_cpu_kernels_hold_with_narrower_vectors_too() {
        let mut sets = vec![pulp::Arch::Scalar];
        #[cfg(target_arch = "x86_64")]
        sets.extend(pulp::x86::V3::try_new().map(pulp::Arch::V3));
        for set in sets {
            *crate::cpu::FORCED.write().unwrap() = Some(set);
            let failed = block_on(check_kernels(&Device::cpu())).into_iter().filter(|check| check.failure.is_some());
            assert_eq!(Vec::from_iter(failed.map(|check| format!("{check:?}"))), [""; 0], "{set:?}");
        }
    }

    #[test]
    fn a_wrong_value_a_missing_write_and_a_stray_write_each_fail() {
        let device = block_on(Device::open(DeviceChoice::NATIVE_GPU)).unwrap().guarded();
        let mut suite = Suite { device: device.clone(), cpu: Device::cpu(), prefix: "", checks: Vec::new() };
        let ones = |device: &Device| device.floats(vec![1.0; 4], [2, 2]);
        let mut failure = |actual: Tensor<2>| {
            block_on(suite.compare(String::new(), &actual, ones(&Device::cpu())));
            suite.checks.pop().unwrap().failure
        };
        assert_eq!(failure(ones(&device)), None);
        assert_eq!(
            failure(device.floats(vec![1.0, 1.0, 1.001, 1.0], [2, 2])).unwrap(),
            "row 1, column 0 is 1.001, not 1"
        );
        assert_eq!(failure(device.empty([2, 2])).unwrap(), "row 0, column 0 is NaN, not 1");
        device.write_words(&device.reserve_words([1, 1]), 4, vec![0; 4]);
        assert_eq!(failure(ones(&device)).unwrap(), "it wrote past the end of a buffer");
    }
}
