//! Raw pixels, crops and patches.

use ocellus_media::{Image, MediaError, Normalization};

const IDENTITY: Normalization = Normalization { rescale: 1.0, mean: [0.0; 3], std: [1.0; 3] };

/// A picture whose bytes spell out channel, row and column as decimal digits.
fn numbered(width: u8, height: u8) -> Image {
    let pixel = |x: u8, y: u8| [0, 100, 200].map(|channel| channel + 10 * y + x);
    let pixels = (0..height).flat_map(|y| (0..width).flat_map(move |x| pixel(x, y))).collect();
    Image::from_rgb(width.into(), height.into(), pixels).unwrap()
}

#[test]
fn raw_pixels_must_fit_their_size() {
    assert!(matches!(Image::from_rgb(0, 3, Vec::new()), Err(MediaError::NoPixels { .. })));
    assert!(matches!(Image::from_rgb(2, 2, vec![0; 16]), Err(MediaError::WrongLength { length: 16, .. })));
    assert!(matches!(Image::from_rgb(usize::MAX / 2 + 1, 2, Vec::new()), Err(MediaError::WrongLength { .. })));
}

#[test]
fn debug_output_omits_the_pixels() {
    assert_eq!(format!("{:?}", numbered(5, 4)), "Image(5x4)");
}

#[test]
fn a_crop_copies_its_rectangle() {
    let crop = numbered(5, 4).crop(3, 1, 1, 2);
    assert_eq!((crop.width(), crop.height(), crop.pixels()), (1, 2, &[13, 113, 213, 23, 123, 223][..]));
}

#[test]
fn a_crop_is_cut_at_the_edges_and_never_empty() {
    assert_eq!(numbered(5, 4).crop(3, 3, usize::MAX, 9).pixels(), [33, 133, 233, 34, 134, 234]);
    assert_eq!(numbered(5, 4).crop(9, 9, 0, 0).pixels(), [34, 134, 234]);
}

#[test]
fn patches_go_by_row_then_channel_row_column_and_drop_the_remainder() {
    let patch = |corner: f32| [0.0, 100.0, 200.0].map(|channel| [0.0, 1.0, 10.0, 11.0].map(|at| corner + channel + at));
    let expected = [0.0, 2.0, 20.0, 22.0].map(patch);
    assert_eq!(numbered(5, 5).patches(2, &IDENTITY), expected.as_flattened().as_flattened());
}

#[test]
fn each_channel_has_its_own_statistics() {
    let normalization = Normalization { rescale: 0.5, mean: [1.0, 10.0, 20.0], std: [2.0, 4.0, 16.0] };
    assert_eq!(numbered(1, 1).patches(1, &normalization), [-0.5, 10.0, 5.0]);
}

#[test]
fn a_side_that_does_not_fit_gives_no_patches() {
    for side in [0, 5, usize::MAX] {
        assert_eq!(numbered(5, 4).patches(side, &IDENTITY), [0.0; 0]);
    }
}

#[test]
fn padding_places_the_picture_and_cuts_what_passes_the_canvas() {
    let reds = |image: Image| Vec::from_iter(image.pixels().iter().copied().step_by(3));
    assert_eq!(numbered(1, 1).padded(1, 0, 2, 1, [7, 8, 9]).pixels(), [7, 8, 9, 0, 100, 200]);
    assert_eq!(reds(numbered(2, 2).padded(1, 1, 4, 4, [7; 3])), [7, 7, 7, 7, 7, 0, 1, 7, 7, 10, 11, 7, 7, 7, 7, 7]);
    assert_eq!(reds(numbered(3, 3).padded(1, 0, 3, 2, [7; 3])), [7, 0, 1, 7, 10, 11]);
    assert_eq!(reds(numbered(3, 3).padded(usize::MAX, 0, 0, 0, [7; 3])), [7]);
}

#[test]
fn transposing_turns_rows_into_columns() {
    let image = numbered(3, 2).transposed();
    assert_eq!((image.width(), image.height()), (2, 3));
    assert_eq!(image.pixels(), [0, 100, 200, 10, 110, 210, 1, 101, 201, 11, 111, 211, 2, 102, 202, 12, 112, 212]);
}
