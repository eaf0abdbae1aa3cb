//! A layer of DaViT: attention within windows or among channels, then an MLP, each after a depthwise convolution.

use burn::tensor::Tensor;
use ocellus_shaders::{
    Activation, Convolution, Device, Fused, Heads, MAX_WINDOWS, Norm, Sweep, channel_attention, convolve, normalize,
    select_padded_rows, select_rows, window_attention,
};

use super::config::{Settings, Stage};
use super::names::Names;
use crate::linear::Linear;
use crate::weights::Weights;
use crate::{ModelError, pieces};

pub const EPSILON: f32 = 1e-5;

/// The most values of an activation that can be made in pieces. It keeps the tower's memory low.
pub const PIECE_VALUES: usize = 5 << 20;

#[derive(Clone, Copy)]
pub enum Mixing {
    /// Among the points of each square of this side.
    Windows(usize),
    Channels,
}

pub struct Layer {
    stage: Stage,
    mixing: Mixing,
    activation: Activation,
    /// One before attention, and one before the MLP. They add their own input.
    convolutions: [Convolution; 2],
    attention_norm: Norm,
    qkv: Linear,
    output: Linear,
    mlp_norm: Norm,
    up: Linear,
    down: Linear,
}

impl Layer {
    pub async fn load(
        weights: &mut Weights<'_>,
        names: &Names,
        prefix: &str,
        settings: &Settings,
        stage: Stage,
        mixing: Mixing,
    ) -> Result<Self, ModelError> {
        let (block, attention) = match mixing {
            Mixing::Windows(_) => ("spatial_block", "window_attn"),
            Mixing::Channels => ("channel_block", "channel_attn"),
        };
        let (Stage { width, mlp_width, .. }, name) = (stage, |part: &str| format!("{prefix}.{block}.{part}"));
        let (projection, mlp) = (name(&format!("{attention}{}", names.attention)), name(names.mlp));
        let attention_norm = names.attention_norm.map_or_else(|| name(&format!("{attention}.norm")), name);
        let [first, second] = [1, 2].map(|number| name(&format!("conv{number}{}", names.depthwise)));
        weights.read_ahead(&format!("{prefix}.{block}")).await?;
        Ok(Self {
            stage,
            mixing,
            activation: settings.activation,
            convolutions: [depthwise(weights, &first, width).await?, depthwise(weights, &second, width).await?],
            attention_norm: weights.layer_norm(&attention_norm, width, EPSILON).await?,
            qkv: Linear::load(weights, &format!("{projection}.qkv"), &[3 * width, width], settings.qkv_bias).await?,
            output: Linear::load(weights, &format!("{projection}.proj"), &[width, width], true).await?,
            mlp_norm: weights.layer_norm(&name(names.mlp_norm), width, EPSILON).await?,
            up: Linear::load(weights, &format!("{mlp}.fc1"), &[mlp_width, width], true).await?,
            down: Linear::load(weights, &format!("{mlp}.fc2"), &[width, mlp_width], true).await?,
        })
    }

    /// `x` has a row for each point of the stage's grid.
    pub fn run(&self, device: &Device, x: Tensor<2>) -> Tensor<2> {
        let convolved =
            |x: Tensor<2>, at: usize| convolve(device, &x, self.stage.grid[1], &self.convolutions[at], None);
        let x = convolved(self.attend(device, convolved(x, 0)), 1);
        device.flush();

        let Stage { mlp_width, .. } = self.stage;
        let cuts = pieces::cut(device, self.stage.points(), mlp_width, PIECE_VALUES / mlp_width);
        let outputs = cuts.into_iter().map(|rows| {
            let x = pieces::rows_of(device, &x, rows);
            let first = Fused { norm: Some(&self.mlp_norm), activation: Some(self.activation), ..Fused::default() };
            self.down.forward(
                device,
                &self.up.forward(device, &x, first),
                Fused { residual: Some(&x), ..Fused::default() },
            )
        });
        pieces::join(device, self.stage.points(), outputs)
    }

    fn attend(&self, device: &Device, x: Tensor<2>) -> Tensor<2> {
        let attended = match self.mixing {
            Mixing::Windows(side) => self.within_windows(device, normalize(device, &x, &self.attention_norm), side),
            Mixing::Channels => {
                let qkv = self.qkv.forward(device, &x, Fused { norm: Some(&self.attention_norm), ..Fused::default() });
                channel_attention(device, &qkv, self.stage.groups)
            }
        };
        self.output.forward(device, &attended, Fused { residual: Some(&x), ..Fused::default() })
    }

    /// Windows that overhang the grid are filled with zeros, which are attended to like any other point.
    fn within_windows(&self, device: &Device, x: Tensor<2>, side: usize) -> Tensor<2> {
        let Stage { grid: [rows, columns], width, heads, .. } = self.stage;
        let (across, area, heads) = (columns.div_ceil(side), side * side, Heads::new(heads, heads, width / heads));
        let count = rows.div_ceil(side) * across;
        let point = |place: usize| {
            let (window, within) = (place / area, place % area);
            let (row, column) = (window / across * side + within / side, window % across * side + within % side);
            (row < rows && column < columns).then_some(row * columns + column)
        };
        let place = |point: usize| {
            let (row, column) = (point / columns, point % columns);
            (row / side * across + column / side) * area + row % side * side + column % side
        };

        let values = area * 3 * width;
        let cuts = pieces::cut(device, count, values, MAX_WINDOWS.min(PIECE_VALUES / values));
        let attended = cuts.into_iter().map(|windows| {
            let x = select_padded_rows(device, &x, (windows.start * area..windows.end * area).map(point));
            window_attention(device, &self.qkv.forward(device, &x, Fused::default()), area, heads)
        });
        select_rows(device, &pieces::join(device, count * area, attended), (0..rows * columns).map(place))
    }
}

async fn depthwise(weights: &mut Weights<'_>, prefix: &str, width: usize) -> Result<Convolution, ModelError> {
    let mut taps = weights.values(&format!("{prefix}.weight"), &[width, 1, 3, 3]).await?;
    // One more at the centre adds the input.
    taps.chunks_mut(9).for_each(|square| square[4] += 1.0);
    let bias = weights.values(&format!("{prefix}.bias"), &[width]).await?;
    Ok(Convolution::new(&weights.device(), &taps, bias, width, [Sweep { taps: 3, stride: 1, padding: [1, 1] }; 2]))
}
