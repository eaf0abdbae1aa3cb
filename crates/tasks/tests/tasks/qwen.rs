//! The shapes in Qwen2-VL's answers.

use ocellus_tasks::{Shape, qwen_marks};

use crate::mark;

const SIZE: (usize, usize) = (2000, 500);

#[test]
fn shapes_are_found_with_and_without_markers() {
    let marked = "<|object_ref_start|>the cat (left)<|object_ref_end|><|box_start|>(100,200),(500,1000)<|box_end|>\
        <|box_start|>(0,0),(10,10)<|box_end|>\
        <|object_ref_start|>出口<|object_ref_end|><|quad_start|>(0,0),(10,0),(10,10),(0,10)<|quad_end|>";
    let bare = "the cat (left)(100,200),(500,1000)(0,0),(10,10)出口(0,0),(10,0),(10,10),(0,10)";
    let prose =
        "Here they are. the cat (left): (100, 200), (500, 1000); (0,0),(10,10)\n- 出口 (0,0),(10,0),(10,10),(0,10).";
    let expected = [
        mark("the cat (left)", Shape::Box([200., 100., 1000., 500.])),
        mark("the cat (left)", Shape::Box([0., 0., 20., 5.])),
        mark("出口", Shape::Quad([[0., 0.], [20., 0.], [20., 5.], [0., 5.]])),
    ];
    for text in [marked, bare, prose] {
        assert_eq!(qwen_marks(text, SIZE), expected, "{text}");
    }
}

#[test]
fn a_marked_box_needs_no_name_and_stops_at_the_edge() {
    let marks = qwen_marks("<|box_start|>(0,0),(1003,500)<|box_end|>", SIZE);
    assert_eq!(marks, [mark("", Shape::Box([0., 0., 2000., 250.]))]);
}

#[test]
fn other_numbers_and_cut_off_shapes_are_no_marks() {
    for text in ["a point (1,2)", "cat(1,2),(3,", "sizes (1920,1080),(1280,720)", "<|quad_start|>(1,2),(3,4),(5"] {
        assert_eq!(qwen_marks(text, SIZE), [], "{text}");
    }
}
