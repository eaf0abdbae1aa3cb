//! How the Phi families cut a picture into crops, and what that costs.

use serde_json::Value;

use crate::ModelError;

/// The square crops that a picture is cut into.
#[derive(Clone, Copy, Debug)]
pub struct CropGrid {
    /// Patches along a crop.
    pub patches: usize,
    /// Pixels along a patch.
    pub patch: usize,
}

impl CropGrid {
    /// Pixels along a crop.
    pub fn side(self) -> usize {
        self.patches * self.patch
    }

    /// The embeddings of a picture of this width and height, whose last pixels are `padding`. Two patches by two become
    /// one, each row ends in a separator, and one more stands before the overview.
    pub fn tokens(self, size: [usize; 2], padding: [usize; 2]) -> usize {
        let squares =
            |axis: usize| self.visible(size[axis], padding[axis]).iter().map(|count| count.div_ceil(2)).sum::<usize>();
        let overview = self.patches.div_ceil(2);
        squares(1) * (squares(0) + 1) + 1 + overview * (overview + 1)
    }

    /// Along one axis, the patches of each crop that hold any of the picture.
    pub(super) fn visible(self, pixels: usize, padding: usize) -> Vec<usize> {
        let all = pixels / self.patch - padding / self.patch;
        (0..all).step_by(self.patches).map(|first| self.patches.min(all - first)).collect()
    }
}

/// Refuses an embedding layer's settings unless they put the crops before the overview.
pub fn check_order(settings: &Value) -> Result<(), ModelError> {
    match settings["hd_transform_order"].as_str().filter(|&order| order != "sub_glb") {
        Some(order) => Err(ModelError::Unsupported(format!("the hd_transform_order {order:?}"))),
        None => Ok(()),
    }
}
