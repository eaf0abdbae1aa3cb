//! The rows of a pass by the request that they belong to. Products take them all at once, and attention each request's.

use burn::tensor::{Int, Tensor};
use ocellus_shaders::Device;

use super::Cache;
use crate::pieces;

/// One request's rows of a pass.
pub struct Party<'a> {
    /// Their cursors.
    pub cursors: &'a Tensor<2, Int>,
    /// The cache that the cursors point into.
    pub cache: &'a mut Cache,
}

/// Each party's rows of `x`.
pub(super) fn divide(device: &Device, x: &Tensor<2>, parties: &[Party]) -> Vec<Tensor<2>> {
    let mut end = 0;
    let own = |party: &Party| {
        let start = end;
        end += party.cursors.dims()[0];
        pieces::rows_of(device, x, start..end)
    };
    parties.iter().map(own).collect()
}

/// Joins what `work` makes of each party's rows of `x`.
pub(super) fn by_party(
    device: &Device,
    x: &Tensor<2>,
    parties: &mut [Party],
    work: impl Fn(&mut Party, &Tensor<2>) -> Tensor<2>,
) -> Tensor<2> {
    let own = divide(device, x, parties);
    pieces::join(device, x.dims()[0], parties.iter_mut().zip(&own).map(|(party, rows)| work(party, rows)))
}
