//! Gives each label a colour.

use std::collections::HashMap;

use crate::Mark;

/// Red, green and blue.
pub(super) type Colour = [u8; 3];

/// Strong colours, the most unlike first.
const PALETTE: [Colour; 10] = [
    [0, 110, 245],
    [255, 210, 0],
    [225, 30, 70],
    [30, 215, 95],
    [150, 60, 235],
    [0, 220, 235],
    [255, 140, 20],
    [255, 130, 215],
    [180, 240, 40],
    [0, 125, 120],
];

/// The colour of each mark, by the order in which the labels first appear.
pub(super) fn of_marks(marks: &[Mark]) -> Vec<Colour> {
    let mut known = HashMap::new();
    let colours = marks.iter().enumerate().map(|(index, mark)| {
        let next = nth(known.len());
        *known.entry((mark.label.as_str(), mark.label.is_empty().then_some(index))).or_insert(next)
    });
    colours.collect()
}

/// Past the palette, hues advance by the golden angle, which never repeats, in turns of pale, full and dark.
fn nth(index: usize) -> Colour {
    PALETTE.get(index).copied().unwrap_or_else(|| {
        let hue = (index as f64 * 0.381_966).fract() * 6.0;
        let (low, high) = [(140.0, 255.0), (20.0, 240.0), (0.0, 165.0)][index % 3];
        [0.0, 4.0, 2.0].map(|shift| {
            let share = (((hue + shift) % 6.0 - 3.0).abs() - 1.0).clamp(0.0, 1.0);
            (low + (high - low) * share) as u8
        })
    })
}

/// Black or white, whichever is easier to read on `background`.
pub(super) fn ink_on(background: Colour) -> Colour {
    let [red, green, blue] = background.map(f32::from);
    if 0.299 * red + 0.587 * green + 0.114 * blue > 130.0 { [0; 3] } else { [255; 3] }
}
