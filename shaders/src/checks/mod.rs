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
    let mut suite = Suite { device: device.guarded(), cpu: Device::cpu(), prefix: "", checks: Vec::new() };
    rows::check_shared(&mut suite).await;
    attention::check_decode(&mut suite).await;
    attention::check_cross(&mut suite).await;
    attention::check_channels(&mut suite).await;
    sample::check(&mut suite).await;
    convolution::check(&mut suite).await;

    let classes = [(KernelClass::Hardware, "hardware "), (KernelClass::Software, "software ")];
    for (class, prefix) in if device.is_gpu() { &classes[..] } else { &[(KernelClass::Software, "")] } {
        (suite.device, suite.prefix) = (suite.device.with_kernels(*class), prefix);
        rows::check_norms(&mut suite).await;
        linear::check(&mut suite).await;
        attention::check_flash(&mut suite).await;
        attention::check_biased(&mut suite).await;
        attention::check_windows(&mut suite).await;
    }
    suite.checks
}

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
