//! Resizing against torchvision.

use ocellus_media::{Filter, Image};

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
