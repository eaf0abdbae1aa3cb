//! Resizing against torchvision and torch.

use ocellus_media::{Filter, Image, Normalization};

use crate::{fingerprint, in_repository, open, table};

#[test]
fn every_byte_equals_torchvisions() {
    for row in table("resize.txt") {
        let [path, code, steps @ ..] = row.as_slice() else { panic!("a short row: {row:?}") };
        let filter = Filter::from_pillow_code(code.parse().unwrap()).unwrap();
        let mut image = open(&in_repository(path));
        for expected in steps {
            let sides: Vec<usize> = expected.split(['x', ':']).take(2).map(|side| side.parse().unwrap()).collect();
            image = image.resize(sides[0], sides[1], filter);
            assert_eq!(&fingerprint(&image), expected, "{path} with {filter:?}");
        }
    }
}

#[test]
fn a_side_of_zero_counts_as_one() {
    let image = Image::from_rgb(2, 2, vec![7; 12]).unwrap().resize(0, 0, Filter::Bicubic);
    assert_eq!((image.width(), image.height(), image.pixels()), (1, 1, &[7, 7, 7][..]));
}

#[test]
fn nearest_box_and_hamming_have_no_filter() {
    assert_eq!([0, 4, 5].map(Filter::from_pillow_code), [None; 3]);
}

/// The values are those of torch 2.16's `interpolate(normalised, (height, width), mode="bicubic")`.
#[test]
fn plain_bicubic_equals_torchs() {
    let image = Image::from_rgb(5, 4, (0..60_u32).map(|index| (index * index * 37) as u8).collect()).unwrap();
    let normalization = Normalization { rescale: 1.0 / 255.0, mean: [0.5, 0.4, 0.3], std: [0.2, 0.25, 0.5] };
    let check = |width, height, expected: &[f32]| {
        let found = image.resize_plain_bicubic(width, height, &normalization);
        assert_eq!(found.len(), expected.len());
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 2e-5), "{width}x{height}: {found:?}");
    };
    let shrunk = [
        -0.86452, 0.97224, 0.63557, 0.32047, -2.06074, 0.0781, -0.55019, 0.22836, -1.19877, -0.7761, -1.07768,
        -1.01088, 0.77929, 0.41171, 0.1992, 1.24547, -0.21712, -0.07425,
    ];
    let widened = [
        -1.19729, 0.241, 0.98399, 0.10049, 0.05447, 0.43411, 0.81346, 0.26792, -0.94838, -0.20829, 2.39412, 0.453,
        -0.78677, -0.52847, 0.15043, 0.18117, 0.3107, 0.55, 1.10371, 1.18751, 0.9187,
    ];
    let heightened = [
        -1.71358, 0.06311, 1.07888, -0.84523, 0.40748, 2.41428, -1.57424, 0.51225, 2.48286, 1.99688, 1.73088, 1.64504,
        -0.13412, 0.06348, 0.41471, 0.69837, 1.14436, 1.43401,
    ];
    check(2, 3, &shrunk);
    check(7, 1, &widened);
    check(1, 6, &heightened);
}
