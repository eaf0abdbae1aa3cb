//! From one tile to the decoder's embeddings: patches, layers, a norm, and a projection of each square of patches.

use burn::module::Module;
use burn::tensor::Tensor;
use ocellus_media::{Image, Normalization};
use ocellus_shaders::{Activation, Device, DeviceError, Fused, Norm, Rotary, normalize, select_rows};

use super::Tile;
use super::vit::TileAttention;
use crate::block::{Block, BlockSettings};
use crate::linear::Linear;

/// The most patches that go through a product at once.
const LARGEST_PIECE: usize = 2048;

/// How a tile becomes rows.
#[derive(Clone, Debug)]
pub struct Patching {
    /// Pixels along a patch.
    pub side: usize,
    /// Frames in a patch. A tile with fewer repeats its last.
    pub frames: usize,
    /// Patches along the square that becomes one embedding.
    pub merge: usize,
    pub normalization: Normalization,
    /// Turns queries and keys by the patch's row (axis 0) and column (axis 1).
    pub rotary: Option<Rotary>,
}

/// A layer of the projector.
#[derive(Module, Debug)]
pub struct Projection {
    pub linear: Linear,
    #[module(skip)]
    pub activation: Option<Activation>,
}

/// A tower's weights, in the order of their use.
#[derive(Module, Debug)]
pub struct TowerParts {
    pub patch_embedding: Linear,
    /// Added to the patches of a tile of fixed size, a row for each in row-major order.
    pub positions: Option<Tensor<2>>,
    pub first_norm: Option<Norm>,
    pub layers: Vec<Block>,
    pub last_norm: Norm,
    /// Takes a square's patches side by side, in row-major order.
    pub projector: Vec<Projection>,
}

/// A vision transformer and its projector.
#[derive(Debug)]
pub struct Tower {
    parts: TowerParts,
    block: BlockSettings,
    patching: Patching,
}

impl Tower {
    pub(crate) fn new(parts: TowerParts, block: BlockSettings, patching: Patching) -> Self {
        Self { parts, block, patching }
    }

    /// How many embeddings a tile becomes.
    pub fn tokens(&self, tile: &Tile) -> usize {
        self.squares(tile).iter().product()
    }

    /// Queues the encoding of a tile, and returns its embeddings in consecutive pieces. A large tile takes long, and the
    /// future yields as it goes, so that it can be dropped.
    pub async fn encode(&self, device: &Device, tile: &Tile) -> Result<Vec<Tensor<2>>, DeviceError> {
        // Attention does not care for the patches' order, so each square's are kept together, and no piece splits one.
        let (merge, [rows, columns]) = (self.patching.merge, self.squares(tile));
        let area = merge * merge;
        let place = |index: usize| {
            let (square, within) = (index / area, index % area);
            [square / columns * merge + within / merge, square % columns * merge + within % merge]
        };
        let places: Vec<[usize; 2]> = (0..rows * columns * area).map(place).collect();
        let places: Vec<&[[usize; 2]]> = places.chunks(self.piece_squares(device)? * area).collect();

        let mut attention = TileAttention::new(device, self.block.heads, self.patching.rotary.as_ref(), &places)?;
        let mut pieces = Vec::new();
        for piece in &places {
            pieces.push(self.embed(device, tile, piece, columns * merge));
            if places.len() > 1 {
                device.finish().await?;
            }
        }
        for layer in &self.parts.layers {
            attention.run(layer, &mut pieces).await?;
        }
        Ok(pieces.into_iter().map(|x| self.project(device, &x)).collect())
    }

    fn squares(&self, tile: &Tile) -> [usize; 2] {
        [tile.0[0].height(), tile.0[0].width()].map(|pixels| pixels / (self.patching.side * self.patching.merge))
    }

    /// How many squares a piece has, so that none of its activations is larger than a buffer.
    fn piece_squares(&self, device: &Device) -> Result<usize, DeviceError> {
        let area = self.patching.merge.pow(2);
        let per_square = area * self.block.widest().max(self.parts.patch_embedding.weight.columns());
        let widest = self.parts.projector.iter().map(|layer| layer.linear.weight.rows()).fold(per_square, usize::max);
        device.check_fits([1, widest])?;
        Ok((device.max_weight_buffer() / (widest as u64 * 4)).min((LARGEST_PIECE / area) as u64).max(1) as usize)
    }

    fn embed(&self, device: &Device, tile: &Tile, places: &[[usize; 2]], columns: usize) -> Tensor<2> {
        let TowerParts { patch_embedding, positions, first_norm, .. } = &self.parts;
        let frames: Vec<&Image> = (0..self.patching.frames).map(|frame| &tile.0[frame.min(tile.0.len() - 1)]).collect();
        let pixels = Image::patches_of(&frames, self.patching.side, &self.patching.normalization, places);
        let pixels = device.floats(pixels, [places.len(), patch_embedding.weight.columns()]);
        let rows = places.iter().map(|[row, column]| row * columns + column);
        let positions = positions.as_ref().map(|table| select_rows(device, table, rows));
        let x = patch_embedding.forward(device, &pixels, Fused { residual: positions.as_ref(), ..Fused::default() });
        first_norm.iter().fold(x, |x, norm| normalize(device, &x, norm))
    }

    fn project(&self, device: &Device, x: &Tensor<2>) -> Tensor<2> {
        let ([rows, width], area) = (x.dims(), self.patching.merge.pow(2));
        let squares = normalize(device, x, &self.parts.last_norm).reshape([rows / area, area * width]);
        let embeddings = self.parts.projector.iter().fold(squares, |x, Projection { linear, activation }| {
            linear.forward(device, &x, Fused { activation: *activation, ..Fused::default() })
        });
        device.flush();
        embeddings
    }
}
