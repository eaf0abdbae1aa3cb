//! The pixels that marks leave on a grey picture.

use std::collections::HashSet;
use std::ops::Range;

use ocellus_media::Image;
use ocellus_tasks::{Shape, annotate};

use crate::{GREY, grey, mark};

fn pixel(image: &Image, x: usize, y: usize) -> [u8; 3] {
    image.pixels().as_chunks().0[y * image.width() + x]
}

fn count(image: &Image, columns: Range<usize>, rows: Range<usize>, wanted: impl Fn([u8; 3]) -> bool) -> usize {
    rows.flat_map(|y| columns.clone().map(move |x| (x, y))).filter(|&(x, y)| wanted(pixel(image, x, y))).count()
}

/// The letters on the first colour are white.
fn is_letter(colour: [u8; 3]) -> bool {
    colour.iter().all(|&channel| channel > 180)
}

#[test]
fn a_box_is_an_outline_with_its_label_above() {
    let drawn = annotate(&grey(400, 300), &[mark("cat", Shape::Box([100., 100., 300., 200.]))]);
    let colour = pixel(&drawn, 100, 150);
    assert!(colour[2] > 200 && colour[0] < 50, "{colour:?}");
    assert_eq!([(300, 150), (200, 100), (200, 200)].map(|(x, y)| pixel(&drawn, x, y)), [colour; 3]);
    assert_eq!(count(&drawn, 104..297, 104..197, |colour| colour != GREY), 0);
    assert_eq!(count(&drawn, 0..400, 0..80, |colour| colour != GREY), 0);
    assert!(count(&drawn, 100..130, 85..100, is_letter) > 15);
}

#[test]
fn a_quadrilateral_follows_its_corners() {
    let diamond = Shape::Quad([[200., 50.], [300., 150.], [200., 250.], [100., 150.]]);
    let drawn = annotate(&grey(400, 300), &[mark("", diamond)]);
    assert!([(250, 100), (250, 200), (150, 200), (150, 100)].iter().all(|&(x, y)| pixel(&drawn, x, y) != GREY));
    assert_eq!([(200, 150), (100, 50)].map(|(x, y)| pixel(&drawn, x, y)), [GREY; 2]);
}

#[test]
fn a_mask_tints_all_its_parts_evenly_and_lets_the_picture_through() {
    let clockwise = vec![[10., 10.], [60., 10.], [60., 60.], [10., 60.]];
    let anticlockwise = vec![[40., 40.], [40., 90.], [90., 90.], [90., 40.]];
    let marks = [mark("", Shape::Mask(vec![clockwise, anticlockwise]))];
    let drawn = annotate(&grey(100, 100), &marks);
    let tint = pixel(&drawn, 20, 20);
    assert_ne!(tint, GREY);
    assert_eq!([(50, 50), (80, 80), (80, 20)].map(|(x, y)| pixel(&drawn, x, y)), [tint, tint, GREY]);
    let on_black = annotate(&Image::from_rgb(100, 100, vec![0; 30_000]).unwrap(), &marks);
    assert!(pixel(&on_black, 20, 20)[0] + 60 < tint[0]);
}

#[test]
fn each_label_has_its_own_colour() {
    let colours = |label: fn(usize) -> String| {
        let strip = |index: usize| Shape::Box([index as f32 * 20. + 5., 40., index as f32 * 20. + 15., 260.]);
        let marks: Vec<_> = (0..24).map(|index| mark(&label(index), strip(index))).collect();
        let drawn = annotate(&grey(480, 300), &marks);
        (0..24).map(|index| pixel(&drawn, index * 20 + 5, 150)).collect::<HashSet<_>>().len()
    };
    assert_eq!(colours(|index| index.to_string()), 24);
    assert_eq!(colours(|index| (index % 3).to_string()), 3);
    assert_eq!(colours(|_| String::new()), 24);
}

#[test]
fn labels_stay_whole_at_the_edges_and_off_each_other() {
    let letters = |boxes: &[[f32; 4]]| {
        let marks: Vec<_> = boxes.iter().map(|&sides| mark("a label", Shape::Box(sides))).collect();
        count(&annotate(&grey(300, 200), &marks), 0..300, 0..200, is_letter)
    };
    let middle = [100., 80., 200., 120.];
    let whole = letters(&[middle]);
    assert!(whole > 40);
    for sides in [[0., 0., 300., 200.], [290., 0., 300., 8.], [295., 195., 400., 400.], [-50., 190., 5., 200.]] {
        assert!(letters(&[sides]).abs_diff(whole) < whole / 10, "{sides:?}");
    }
    assert!(letters(&[middle; 5]).abs_diff(5 * whole) < whole / 2);
}

#[test]
fn lines_and_letters_grow_with_the_picture() {
    let measure = |side: usize| {
        let sides = [0.25, 0.25, 0.75, 0.75].map(|share| share * side as f32);
        let drawn = annotate(&grey(side, side), &[mark("cat", Shape::Box(sides))]);
        let line = count(&drawn, 0..side / 2, side / 2..side / 2 + 1, |colour| colour[2] > 230);
        (line, count(&drawn, 0..side / 2, 0..side / 2, is_letter))
    };
    let (small, large) = (measure(300), measure(1500));
    assert!(large.0 >= 3 * small.0 && large.1 >= 8 * small.1, "{small:?} {large:?}");
}

#[test]
fn a_tiny_picture_gets_shapes_but_no_labels() {
    let drawn = annotate(&grey(16, 16), &[mark("cat", Shape::Box([0., 0., 16., 16.]))]);
    assert_eq!((pixel(&drawn, 0, 8), pixel(&drawn, 8, 8)), (pixel(&drawn, 15, 8), GREY));
    assert_ne!(pixel(&drawn, 0, 8), GREY);
    assert_eq!(count(&drawn, 0..16, 0..16, is_letter), 0);
}

#[test]
fn labels_leave_most_of_a_crowded_picture() {
    let marks: Vec<_> = (0..30).map(|index| mark(&format!("no. {index}"), Shape::Box([0., 0., 80., 60.]))).collect();
    let drawn = annotate(&grey(80, 60), &marks);
    assert!(count(&drawn, 0..80, 0..60, |colour| colour == GREY) > 80 * 60 / 2);
    assert!(count(&drawn, 0..80, 0..60, is_letter) > 0);
}

#[test]
fn shapes_that_are_nowhere_leave_the_picture_as_it_is() {
    let shapes = [Shape::Box([f32::NAN, 0., 9., 9.]), Shape::Box([200., 0., 300., 9.]), Shape::Mask(vec![vec![]])];
    assert_eq!(annotate(&grey(99, 99), &shapes.map(|shape| mark("cat", shape))), grey(99, 99));
}
