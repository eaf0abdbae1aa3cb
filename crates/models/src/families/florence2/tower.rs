//! From a picture to embeddings: DaViT's stages, and the projector.

use burn::tensor::Tensor;
use futures_lite::future::yield_now;
use ocellus_checkpoint::BoxFuture;
use ocellus_shaders::{Convolution, Device, DeviceError, Fused, Norm, convolve, normalize, select_padded_rows};

use super::config::{Settings, Stage};
use super::layer::{EPSILON, Layer, Mixing, PIECE_VALUES};
use super::names::Names;
use crate::config::{CONFIG, require};
use crate::linear::Linear;
use crate::vision::averaging;
use crate::weights::Weights;
use crate::{Encoder, ModelError, Tile, pieces};

struct Tower {
    settings: Settings,
    stages: Vec<(Shrinking, Vec<Layer>)>,
    /// A row for each point of the last grid.
    positions: Tensor<2>,
    projection: Linear,
    mean: Convolution,
    norm: Norm,
}

/// The convolution before a stage, as a product with each square of inputs side by side.
struct Shrinking {
    stage: Stage,
    linear: Linear,
    norm: Norm,
}

pub async fn load(weights: &mut Weights<'_>, settings: Settings) -> Result<Box<dyn Encoder<Tile>>, ModelError> {
    let (names, mut stages) = (Names::of(weights), Vec::new());
    for (index, &stage) in settings.stages.iter().enumerate() {
        let shrinking = Shrinking::load(weights, names, &format!("{}.convs.{index}", names.tower), stage).await?;
        let mut layers = Vec::new();
        for pair in 0..stage.depth {
            let prefix = format!("{}.blocks.{index}.{pair}", names.tower);
            for mixing in [Mixing::Windows(settings.window), Mixing::Channels] {
                layers.push(Layer::load(weights, names, &prefix, &settings, stage, mixing).await?);
            }
        }
        stages.push((shrinking, layers));
    }

    let (last, out, name) = (settings.last(), settings.out, |part: &str| format!("{}{part}", names.projector));
    let projection = match names.projects_by_rows {
        true => Linear::new(weights.transposed(&name("image_projection"), [last.width, out]).await?),
        false => Linear::load(weights, &name("image_projection"), &[out, last.width], false).await?,
    };
    Ok(Box::new(Tower {
        stages,
        positions: positions(weights, names, last).await?,
        projection,
        mean: averaging(&weights.device(), last.points(), &vec![1.0; out], vec![0.0; out]),
        norm: weights.layer_norm(&name("image_proj_norm"), out, EPSILON).await?,
        settings,
    }))
}

/// A point has its column's values and then its row's, and a picture is the first frame in time.
async fn positions(weights: &mut Weights<'_>, names: &Names, stage: Stage) -> Result<Tensor<2>, ModelError> {
    let Stage { grid: [rows, columns], width, .. } = stage;
    let mut tables = Vec::new();
    for (axis, needed, half) in [("column", columns, width - width / 2), ("row", rows, width / 2)] {
        let name = format!("{}{}.{axis}_embeddings.weight", names.projector, names.positions);
        let stored = weights.length(&name, 0)?;
        require(CONFIG, needed <= stored, "the size of the image gives more patches than the tower has positions")?;
        tables.push((weights.values(&name, &[stored, half]).await?, half));
    }
    let time = format!("{}visual_temporal_embed.pos_idx_to_embed", names.projector);
    let first_frame = match weights.has(&time) {
        true => weights.values(&time, &[weights.length(&time, 0)?.max(1), width]).await?,
        // Sines and cosines of zero.
        false => (0..width).map(|column| (column % 2) as f32).collect(),
    };
    let values = (0..rows * columns).flat_map(|point| {
        let halves = tables.iter().zip([point % columns, point / columns]);
        halves.flat_map(|((table, half), at)| &table[at * half..][..*half]).zip(&first_frame).map(|(a, b)| a + b)
    });
    Ok(weights.device().floats(values.collect(), [rows * columns, width]))
}

impl Encoder<Tile> for Tower {
    fn encode<'a>(&'a self, device: &'a Device, tile: &'a Tile) -> BoxFuture<'a, Result<Vec<Tensor<2>>, DeviceError>> {
        Box::pin(self.run(device, tile))
    }
}

impl Tower {
    async fn run(&self, device: &Device, tile: &Tile) -> Result<Vec<Tensor<2>>, DeviceError> {
        let Settings { size: [width, height], pixels, stages, window, .. } = &self.settings;
        device.check_fits([width * height, 3])?;
        for stage in stages {
            let padded = stage.grid.map(|length| length.next_multiple_of(*window));
            device.check_fits([padded[0] * padded[1], 3 * stage.width])?;
        }

        let mut x = device.floats(tile.frames[0].patches(1, &pixels.normalization), [width * height, 3]);
        for (shrinking, layers) in &self.stages {
            x = shrinking.run(device, x);
            for layer in layers {
                x = layer.run(device, x);
                device.flush();
                yield_now().await;
            }
            // Each stage has buffers of its own sizes.
            device.finish().await?;
            device.release_unused();
        }

        // The projection is linear, so it can come before the sum with the positions, and before the mean.
        let positions = self.projection.forward(device, &self.positions, Fused::default());
        let points = self.projection.forward(device, &x, Fused { residual: Some(&positions), ..Fused::default() });
        let mean = convolve(device, &points, 1, &self.mean, None);
        Ok(Vec::from([mean, points].map(|rows| normalize(device, &rows, &self.norm))))
    }
}

impl Shrinking {
    async fn load(weights: &mut Weights<'_>, names: &Names, prefix: &str, stage: Stage) -> Result<Self, ModelError> {
        let Stage { sweep, inputs, width, norms_first, .. } = stage;
        let (name, shape) = (format!("{prefix}.{}", names.convolution), [width, inputs, sweep.taps, sweep.taps]);
        Ok(Self {
            stage,
            linear: Linear::channel_major(weights, &name, &shape, inputs, true).await?,
            norm: weights
                .layer_norm(&format!("{prefix}.norm"), if norms_first { inputs } else { width }, EPSILON)
                .await?,
        })
    }

    fn run(&self, device: &Device, x: Tensor<2>) -> Tensor<2> {
        let Stage { sweep, norms_first, inputs, input_grid: [rows, columns], grid: [_, across], .. } = self.stage;
        let normed = |x: Tensor<2>, wanted: bool| if wanted { normalize(device, &x, &self.norm) } else { x };
        let (x, area, count) = (normed(x, norms_first), sweep.taps * sweep.taps, self.stage.points());
        let seen = |index: usize| {
            let (point, tap) = (index / area, index % area);
            let row = sweep.input(point / across, tap / sweep.taps, rows)?;
            Some(row * columns + sweep.input(point % across, tap % sweep.taps, columns)?)
        };
        let outputs =
            pieces::cut(device, count, area * inputs, PIECE_VALUES / (area * inputs)).into_iter().map(|points| {
                let squares = select_padded_rows(device, &x, (points.start * area..points.end * area).map(seen));
                self.linear.forward(device, &squares.reshape([points.len(), area * inputs]), Fused::default())
            });
        normed(pieces::join(device, count, outputs), !norms_first)
    }
}
