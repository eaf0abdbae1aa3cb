//! From one tile to the decoder's embeddings: patches, layers, a norm, and a projection of each square of patches.

use burn::module::Module;
use burn::tensor::Tensor;
use ocellus_checkpoint::BoxFuture;
use ocellus_media::{Image, Normalization};
use ocellus_shaders::{
    Activation, Convolution, Cursor, Device, DeviceError, Fused, Lookup, Norm, Operand, Rotary, Sweep, Weight,
    convolve, embed, normalize, select_rows,
};

use super::Tile;
use super::vit::TileAttention;
use crate::Encoder;
use crate::block::{Block, BlockSettings};
use crate::linear::Linear;

/// The most patches that go through a product at once.
pub const LARGEST_PIECE: usize = 2048;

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

/// What is added to each patch for its place.
#[derive(Module, Debug)]
#[allow(clippy::large_enum_variant, reason = "a tower has one")]
pub enum Positions {
    /// For a tile of fixed size, a row for each patch in row-major order.
    Patches(Tensor<2>),
    /// A row for each column, and then as many for the rows. A patch takes one of each.
    Axes(Weight),
}

/// A tower's weights, in the order of their use.
#[derive(Module, Debug)]
pub struct TowerParts {
    pub patch_embedding: Linear,
    pub positions: Option<Positions>,
    pub first_norm: Option<Norm>,
    pub layers: Vec<Block>,
    /// Makes one row of each square's patches.
    pub pooling: Option<Convolution>,
    pub last_norm: Norm,
    /// Takes a square's patches side by side, in row-major order, unless they are pooled.
    pub projector: Vec<Projection>,
}

/// A vision transformer and its projector.
#[derive(Debug)]
pub struct PatchTower {
    parts: TowerParts,
    block: BlockSettings,
    patching: Patching,
}

impl Encoder<Tile> for PatchTower {
    fn encode<'a>(&'a self, device: &'a Device, tile: &'a Tile) -> BoxFuture<'a, Result<Vec<Tensor<2>>, DeviceError>> {
        Box::pin(self.run(device, tile))
    }
}

impl PatchTower {
    pub fn boxed(parts: TowerParts, block: BlockSettings, patching: Patching) -> Box<dyn Encoder<Tile>> {
        Box::new(Self { parts, block, patching })
    }

    async fn run(&self, device: &Device, tile: &Tile) -> Result<Vec<Tensor<2>>, DeviceError> {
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
        Ok(pieces.into_iter().map(|x| self.merge(device, x)).collect())
    }

    fn squares(&self, tile: &Tile) -> [usize; 2] {
        [tile.frames[0].height(), tile.frames[0].width()]
            .map(|pixels| pixels / (self.patching.side * self.patching.merge))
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
        let frames: Vec<&Image> =
            (0..self.patching.frames).map(|frame| &tile.frames[frame.min(tile.frames.len() - 1)]).collect();
        let pixels = Image::patches_of(&frames, self.patching.side, &self.patching.normalization, places);
        let pixels = device.floats(pixels, [places.len(), patch_embedding.weight.columns()]);
        let [first, second] = match positions {
            None => [None, None],
            Some(Positions::Patches(table)) => {
                [Some(select_rows(device, table, places.iter().map(|[row, column]| row * columns + column))), None]
            }
            Some(Positions::Axes(table)) => [(1, 0), (0, table.rows() / 2)].map(|(axis, first)| {
                let entry = |place: &[usize; 2]| Cursor { token: (first + place[axis]) as u32, ..Cursor::default() };
                let entries = Cursor::upload(device, &places.iter().map(entry).collect::<Vec<_>>());
                Some(embed(device, table, &entries, Lookup::default()))
            }),
        };
        let added = Fused { residual: first.as_ref(), bias: second.as_ref().map(Operand::from), ..Fused::default() };
        first_norm.iter().fold(patch_embedding.forward(device, &pixels, added), |x, norm| normalize(device, &x, norm))
    }

    fn merge(&self, device: &Device, x: Tensor<2>) -> Tensor<2> {
        let squares = x.dims()[0] / self.patching.merge.pow(2);
        let x = self.parts.pooling.iter().fold(x, |x, pooling| convolve(device, &x, 1, pooling, None));
        project(
            device,
            &self.parts.projector,
            normalize(device, &x, &self.parts.last_norm).reshape([squares as i64, -1]),
        )
    }
}

pub fn project(device: &Device, projector: &[Projection], x: Tensor<2>) -> Tensor<2> {
    let embeddings = projector.iter().fold(x, |x, Projection { linear, activation }| {
        linear.forward(device, &x, Fused { activation: *activation, ..Fused::default() })
    });
    device.flush();
    embeddings
}

/// Takes the mean of each run of `area` rows, times each column's gain, plus its shift.
pub fn averaging(device: &Device, area: usize, gains: &[f32], shifts: Vec<f32>) -> Convolution {
    let weight: Vec<f32> = gains.iter().flat_map(|gain| std::iter::repeat_n(gain / area as f32, area)).collect();
    Convolution::new(
        device,
        &weight,
        shifts,
        gains.len(),
        [Sweep { taps: area, stride: area, padding: [0; 2] }, Sweep::POINT],
    )
}
