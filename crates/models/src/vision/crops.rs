//! The tower of the Phi families. It encodes a picture's crops and an overview, and lays their features out in rows.

use burn::module::Module;
use burn::tensor::Tensor;
use futures_lite::future::yield_now;
use ocellus_checkpoint::BoxFuture;
use ocellus_media::{Image, Normalization};
use ocellus_shaders::{
    Activation, Convolution, Device, DeviceError, Fused, KeysAndValues, Norm, attention, convolve, gather_rows,
    normalize, select_rows,
};

use super::positions::position_buckets;
use super::tower::{LARGEST_PIECE, Projection, averaging, project};
use super::{CropGrid, Tile};
use crate::block::{Block, BlockSettings, Extras};
use crate::linear::Linear;
use crate::weights::Weights;
use crate::{Encoder, ModelError};

/// The kind of transformer that sees a crop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backbone {
    /// A class token and a first norm. Each square's patches go on side by side.
    Clip,
    /// Positions that stretch over the visible patches. Each square's patches are averaged.
    Siglip,
}

#[derive(Clone, Debug)]
pub struct CropSettings {
    pub backbone: Backbone,
    pub block: BlockSettings,
    /// The layers before the features. Later ones are stored and never run.
    pub layers: usize,
    pub grid: CropGrid,
    pub normalization: Normalization,
    /// The decoder's width.
    pub out_width: usize,
    /// The name of the transformer.
    pub prefix: String,
    /// The names of the separators of a row and of the overview, and of the projector's two layers.
    pub names: [String; 4],
}

#[derive(Module, Debug)]
pub struct CropTower {
    patch_embedding: Linear,
    /// A row for each patch, after one with the class token added if there is one.
    positions: Tensor<2>,
    first_norm: Option<Norm>,
    layers: Vec<Block>,
    pooling: Option<Convolution>,
    /// That of a row, and that of the overview.
    separators: Tensor<2>,
    projector: Vec<Projection>,
    #[module(skip)]
    settings: CropSettings,
}

impl CropTower {
    pub async fn load(weights: &mut Weights<'_>, settings: CropSettings) -> Result<Box<dyn Encoder<Tile>>, ModelError> {
        let CropSettings { backbone, block, layers, grid, out_width, prefix, names: [row, overview, up, down], .. } =
            &settings;
        let (is_clip, width, name) =
            (*backbone == Backbone::Clip, block.width, |part: &str| format!("{prefix}.{part}"));
        let (entries, merged) = (grid.patches.pow(2) + usize::from(is_clip), if is_clip { 4 * width } else { width });

        let mut positions = weights.values(&name("embeddings.position_embedding.weight"), &[entries, width]).await?;
        let mut first_norm = None;
        if is_clip {
            let class = weights.values(&name("embeddings.class_embedding"), &[width]).await?;
            positions.iter_mut().zip(class).for_each(|(position, class)| *position += class);
            first_norm = Some(block.norm(weights, &name("pre_layrnorm")).await?);
        }
        let separators =
            [weights.values(row, &[1, 1, 1, merged]).await?, weights.values(overview, &[1, 1, merged]).await?];
        let patch = [width, 3, grid.patch, grid.patch];
        let tower = Self {
            patch_embedding: Linear::load(weights, &name("embeddings.patch_embedding"), &patch, !is_clip).await?,
            positions: weights.device().floats(positions, [entries, width]),
            first_norm,
            layers: Block::load_all(weights, &name("encoder.layers"), *layers, block).await?,
            pooling: (!is_clip).then(|| averaging(&weights.device(), 4, &vec![1.0; width], vec![0.0; width])),
            separators: weights.device().floats(separators.concat(), [2, merged]),
            projector: vec![
                Projection {
                    linear: Linear::load(weights, up, &[*out_width, merged], true).await?,
                    activation: Some(Activation::Gelu),
                },
                Projection { linear: Linear::load(weights, down, &[*out_width; 2], true).await?, activation: None },
            ],
            settings: settings.clone(),
        };
        ["encoder.layers.", "post_layernorm.", "head.", "embeddings.position_ids"]
            .iter()
            .for_each(|rest| weights.skip(&name(rest)));
        Ok(Box::new(tower))
    }

    async fn run(&self, device: &Device, tile: &Tile) -> Result<Vec<Tensor<2>>, DeviceError> {
        let (CropSettings { grid, normalization, .. }, image) = (&self.settings, &tile.frames[0]);
        let (across, down) =
            (grid.visible(image.width(), tile.padding[0]), grid.visible(image.height(), tile.padding[1]));
        let (squares, width) = (grid.patches.div_ceil(2).pow(2), self.separators.dims()[1]);
        // The separators, and then room for each crop. `order` lists the rows as the prompt has them.
        let shape = [2 + (across.len() * down.len() + 1) * squares, width];
        device.check_fits(shape)?;
        device.check_fits([grid.patches.pow(2) + 1, self.settings.block.widest()])?;
        let (mut features, mut order, mut free) = (device.empty(shape), Vec::new(), 2);
        gather_rows(device, &self.separators, 0..2, &mut features, 0);

        let overview = [grid.patches];
        let bands = down.iter().enumerate().map(|(band, &rows)| (Some(band), rows, &across[..]));
        let bands: Vec<_> = bands.chain([(None, grid.patches, &overview[..])]).collect();
        for (band, rows, across) in bands {
            let mut crops = Vec::new();
            for (index, &columns) in across.iter().enumerate() {
                let places = self.places([rows, columns]);
                let pixels = if let Some(band) = band {
                    let moved =
                        places.iter().map(|[row, column]| [band * grid.patches + row, index * grid.patches + column]);
                    Image::patches_of(&[image], grid.patch, normalization, &moved.collect::<Vec<_>>())
                } else {
                    patches_of_planes(
                        &image.resize_plain_bicubic(grid.side(), grid.side(), normalization),
                        *grid,
                        &places,
                    )
                };
                let crop = self.encode_crop(device, pixels, &places, [rows, columns]).await;
                gather_rows(device, &crop, 0..crop.dims()[0], &mut features, free);
                crops.push((free, columns.div_ceil(2)));
                free += squares;
                device.finish().await?;
            }
            order.extend(band.is_none().then_some(1));
            for row in 0..rows.div_ceil(2) {
                order.extend(
                    crops.iter().flat_map(|&(first, count)| first + row * count..first + (row + 1) * count).chain([0]),
                );
            }
        }
        let pieces = order.chunks(LARGEST_PIECE).map(|rows| select_rows(device, &features, rows.iter().copied()));
        Ok(pieces.map(|piece| project(device, &self.projector, piece)).collect())
    }

    /// The patches to run, as rows and columns: the visible ones, and then the padding that completes their squares.
    fn places(&self, visible: [usize; 2]) -> Vec<[usize; 2]> {
        let [rows, columns] = visible.map(|count| count.next_multiple_of(2).min(self.settings.grid.patches));
        let mut places: Vec<_> = (0..rows * columns).map(|index| [index / columns, index % columns]).collect();
        places.sort_by_key(|&[row, column]| row >= visible[0] || column >= visible[1]);
        places
    }

    /// A row for each square of a crop. Padding attends to the visible patches, and nothing attends to it.
    async fn encode_crop(
        &self,
        device: &Device,
        mut pixels: Vec<f32>,
        places: &[[usize; 2]],
        visible: [usize; 2],
    ) -> Tensor<2> {
        let CropSettings { backbone, block, grid: CropGrid { patches: side, .. }, .. } = self.settings;
        let (class, columns) = (usize::from(backbone == Backbone::Clip), self.patch_embedding.weight.columns());
        let [down, across] =
            visible.map(|count| if class == 1 { (0..side).collect() } else { position_buckets(side, count) });
        let entry = |&[row, column]: &[usize; 2]| Some(class + down.get(row)? * side + across.get(column)?);
        let entries: Vec<usize> = (0..class).chain(places.iter().map(|place| entry(place).unwrap_or(0))).collect();
        let positions = select_rows(device, &self.positions, entries.into_iter());
        // CLIP's patch embedding has no bias, so a patch of zeros leaves the class token as it is.
        pixels.splice(..0, vec![0.0; class * columns]);
        let pixels = device.floats(pixels, [class + places.len(), columns]);
        let x = self.patch_embedding.forward(device, &pixels, Fused { residual: Some(&positions), ..Fused::default() });

        let mut x = self.first_norm.iter().fold(x, |x, norm| normalize(device, &x, norm));
        for layer in &self.layers {
            let qkv = layer.project(device, &x, Extras::default());
            let source = KeysAndValues { tensor: &qkv, rows: 0..class + visible[0] * visible[1], causal_window: None };
            x = layer.finish(device, &x, &attention(device, &qkv, source, block.heads), Extras::default());
            device.flush();
            yield_now().await;
        }

        let mut row_of = vec![0; side * side];
        places.iter().enumerate().for_each(|(index, [row, column])| row_of[row * side + column] = class + index);
        // A crop with an odd side is mirrored at its far edges.
        let mirrored = |place: usize| if place == side { side - 2 } else { place };
        let [rows, columns] = visible.map(|count| count.div_ceil(2));
        let patch = |index: usize| {
            let (square, within) = (index / 4, index % 4);
            row_of[mirrored(square / columns * 2 + within / 2) * side + mirrored(square % columns * 2 + within % 2)]
        };
        let squares = select_rows(device, &x, (0..4 * rows * columns).map(patch));
        match &self.pooling {
            Some(pooling) => convolve(device, &squares, 1, pooling, None),
            None => squares.reshape([rows * columns, 4 * block.width]),
        }
    }
}

impl Encoder<Tile> for CropTower {
    fn encode<'a>(&'a self, device: &'a Device, tile: &'a Tile) -> BoxFuture<'a, Result<Vec<Tensor<2>>, DeviceError>> {
        Box::pin(self.run(device, tile))
    }
}

/// As [`Image::patches_of`], from one crop's values by channel, row and column.
fn patches_of_planes(planes: &[f32], grid: CropGrid, places: &[[usize; 2]]) -> Vec<f32> {
    let (side, patch) = (grid.side(), grid.patch);
    let lines = places.iter().flat_map(|&[row, column]| {
        (0..3 * patch).map(move |line| (line / patch * side + row * patch + line % patch) * side + column * patch)
    });
    lines.flat_map(|start| &planes[start..][..patch]).copied().collect()
}
