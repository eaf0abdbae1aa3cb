//! Sums over teams of neighbouring invocations.

use cubecl::prelude::*;

use crate::kernel::F4;

/// The invocations that share a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Team {
    /// How many they are: a power of two.
    pub lanes: usize,
    /// They exchange values within subgroups, as far as those reach. That takes a subgroup to be neighbouring
    /// invocations, which no API promises; the kernel checks test it.
    pub shuffles: bool,
}

/// Sums `value` over each team, and gives every member the sum. The whole workgroup must call it; `scratch` has an entry
/// an invocation.
#[cube]
pub fn team_sum(scratch: &mut Shared<[F4]>, value: F4, #[comptime] team: Team) -> F4 {
    let lanes = comptime!(team.lanes);
    let unit = UNIT_POS as usize;
    let first = unit - unit % lanes;
    let mut sum = value;
    if comptime!(lanes > 1 && team.shuffles) {
        #[unroll]
        for level in 0..comptime!(lanes.ilog2()) {
            let reach = comptime!(1u32 << level);
            if PLANE_DIM > reach {
                sum += plane_shuffle_xor(sum, reach);
            }
        }
        if (PLANE_DIM as usize) < lanes {
            sync_cube();
            scratch[unit] = sum;
            sync_cube();
            sum = F4::new(0.0f32);
            for lane in range_stepped(0usize, lanes, PLANE_DIM as usize) {
                sum += scratch[first + lane];
            }
        }
    } else if comptime!(lanes > 1) {
        // Two rounds, since a barrier costs more than a few reads.
        let side = comptime!(1usize << (lanes.ilog2() / 2));
        sync_cube();
        scratch[unit] = value;
        sync_cube();
        if unit < first + side {
            #[unroll]
            for other in 1..comptime!(lanes / side) {
                sum += scratch[unit + other * side];
            }
            scratch[unit] = sum;
        }
        sync_cube();
        sum = scratch[first];
        #[unroll]
        for lane in 1..side {
            sum += scratch[first + lane];
        }
    }
    sum
}
