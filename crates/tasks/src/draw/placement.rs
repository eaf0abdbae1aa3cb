//! Chooses where a label goes.

use super::figure::Figure;

/// The share of a picture that labels may cover.
const MOST_COVER: f32 = 0.4;

/// The share of other labels that one may hide, which is about their margin.
const MOST_OVERLAP: f32 = 0.15;

/// An upright rectangle.
#[derive(Clone, Copy)]
pub(super) struct Area {
    pub(super) left: f32,
    pub(super) top: f32,
    pub(super) right: f32,
    pub(super) bottom: f32,
}

impl Area {
    /// The smallest that holds the points with a margin. That of no points is inside out.
    pub(super) fn around(points: &[[f32; 2]], margin: f32) -> Area {
        let least = |axis: usize| points.iter().map(|point| point[axis]).fold(f32::MAX, f32::min) - margin;
        let most = |axis: usize| points.iter().map(|point| point[axis]).fold(f32::MIN, f32::max) + margin;
        Area { left: least(0), top: least(1), right: most(0), bottom: most(1) }
    }

    pub(super) fn width(self) -> f32 {
        (self.right - self.left).max(0.0)
    }

    pub(super) fn height(self) -> f32 {
        (self.bottom - self.top).max(0.0)
    }

    pub(super) fn area(self) -> f32 {
        self.width() * self.height()
    }

    fn overlap(self, other: Area) -> f32 {
        let (left, right) = (self.left.max(other.left), self.right.min(other.right));
        Area { left, top: self.top.max(other.top), right, bottom: self.bottom.min(other.bottom) }.area()
    }
}

/// The place in the picture, by `figure`, that hides least of the labels in `taken` and then of small figures.
/// Gives none if the label would make others unreadable, or leave too little of the picture.
pub(super) fn choose(
    label: [f32; 2],
    figure: &Figure,
    figures: &[Figure],
    taken: &[Area],
    size: [f32; 2],
) -> Option<Area> {
    let [width, height] = label;
    if taken.iter().map(|area| area.area()).sum::<f32>() + width * height > MOST_COVER * size[0] * size[1] {
        return None;
    }
    let mut best = (f32::INFINITY, None);
    for (rank, [x, y]) in corners(label, figure).into_iter().enumerate() {
        let (left, top) = (x.min(size[0] - width).max(0.0).round(), y.min(size[1] - height).max(0.0).round());
        let area = Area { left, top, right: left + width, bottom: top + height };
        let on_labels: f32 = taken.iter().map(|&other| area.overlap(other) / area.area().min(other.area())).sum();
        let on_figures: f32 = figures.iter().map(|other| area.overlap(other.bounds) / other.bounds.area()).sum();
        let cost = on_labels * 200.0 + on_figures * 2.0 + rank as f32 * 0.08;
        if on_labels <= MOST_OVERLAP && cost < best.0 {
            best = (cost, Some(area));
        }
    }
    best.1
}

/// Where a label's top left corner may go, the best first.
fn corners([width, height]: [f32; 2], figure: &Figure) -> Vec<[f32; 2]> {
    // A slanted or round shape is far from the corners of its bounds, so the label holds on to its nearest points.
    let near = |level: f32| {
        let points =
            figure.points.iter().copied().filter(|point| (point[1] - level).abs() <= figure.line + height / 2.0);
        Area::around(&points.collect::<Vec<_>>(), figure.line / 2.0)
    };
    let (head, foot) = (near(figure.bounds.top), near(figure.bounds.bottom));
    let (above, below) = (head.top + figure.line - height, foot.bottom - figure.line);
    let middle = (figure.bounds.top + figure.bounds.bottom - height) / 2.0;

    let mut corners = vec![[head.left, above], [head.left, head.top], [head.right - width, above]];
    corners.extend([[head.right - width, head.top], [foot.left, below], [foot.left, foot.bottom - height]]);
    corners.extend([[foot.right - width, below], [foot.right - width, foot.bottom - height]]);
    corners.extend([[figure.bounds.right, middle], [figure.bounds.left - width, middle]]);
    for step in [1.0, 2.0, 3.0] {
        corners.extend([[head.left, head.top + step * height], [head.left, above - step * height]]);
        corners.push([foot.left, below + step * height]);
    }
    corners
}
