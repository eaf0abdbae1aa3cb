//! `--annotate`. The tests of `crates/tasks` look at the drawing itself.

use std::fs;
use std::path::Path;
use std::process::Command;

use ocellus::Image;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::command::{CAT, CPU, Expect, TINY_FLORENCE2, TINY_QWEN2_VL, TINY_SMOLVLM, ask, ocellus, root};
use crate::comparison::assert_agrees;
use crate::florence::case;

/// Stored 27 x 19, and upright 19 x 27.
const TURNED: &str = "tests/fixtures/images/formats/lossless.webp";
/// A request that names it fails for another reason only if it is refused before loading.
const NO_MODEL: &str = "tests/fixtures/no-such-model";

fn read(path: impl AsRef<Path>) -> Image {
    Image::decode(&fs::read(root().join(path)).unwrap()).unwrap()
}

/// Runs `finish` with the flag added, and gives the picture, which must be the only file that is written.
fn annotated(mut command: Command, file: &str, finish: impl FnOnce(&mut Command)) -> Image {
    let folder = TempDir::new().unwrap();
    finish(command.arg("--annotate").arg(folder.path().join(file)));
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    read(folder.path().join(file))
}

fn size(image: &Image) -> [usize; 2] {
    [image.width(), image.height()]
}

/// Whether anything is drawn on the cat in the square of 3 x 3 pixels around a point.
fn is_marked(picture: &Image, [x, y]: [usize; 2]) -> bool {
    picture.crop(x - 1, y - 1, 3, 3).pixels() != read(CAT).crop(x - 1, y - 1, 3, 3).pixels()
}

#[test]
fn a_box_is_drawn_where_parsed_puts_it_and_the_answer_is_unchanged() {
    let case = case("od");
    let found = &case.expected.best.parsed.as_ref().unwrap()["<OD>"]["bboxes"][0];
    let [left, top, right, bottom]: [usize; 4] = serde_json::from_value(found.clone()).unwrap();
    let picture = annotated(case.command(CPU), "out.png", |command| _ = assert_agrees(&case, command));
    assert_eq!(size(&picture), size(&read(CAT)));
    assert!(is_marked(&picture, [left, top]) && is_marked(&picture, [right, bottom]));
    assert!(!is_marked(&picture, [left / 2, top / 2]));
}

#[test]
fn every_kind_of_shape_is_drawn_at_the_size_of_the_upright_picture() {
    for case in ["quadrilaterals", "mask", "open-vocabulary-polygons", "turned", "sliver"].map(case) {
        let original = read(&case.request.media[0].path);
        let picture = annotated(case.command(CPU), "out.png", |command| _ = command.stdout_text());
        assert!(size(&picture) == size(&original) && picture.pixels() != original.pixels(), "{}", case.name);
    }
}

#[test]
fn an_answer_without_shapes_gives_the_upright_picture_and_a_note() {
    let mut command = ocellus("run", TINY_FLORENCE2, CPU);
    command.args(["<CAPTION>", "--image", TURNED, "--max-new-tokens", "4"]);
    let picture = annotated(command, "out.png", |command| assert!(command.notes().contains("out.png")));
    assert!(size(&picture) == [19, 27] && picture.pixels() == read(TURNED).pixels());
}

#[test]
fn the_extension_chooses_the_format() {
    let folder = TempDir::new().unwrap();
    for (file, signature) in [("out.png", &b"\x89PNG"[..]), ("out.JPG", b"\xff\xd8")] {
        case("od").command(CPU).arg("--annotate").arg(folder.path().join(file)).stdout_text();
        assert!(fs::read(folder.path().join(file)).unwrap().starts_with(signature), "{file}");
    }
}

/// A random model gives no box by itself, so a bias on each next token dictates one.
#[test]
fn the_boxes_of_qwen2_vl_are_drawn() {
    const ANSWER: &str = "cat(200,400),(800,900)";
    let question = || {
        let mut command = ask(TINY_QWEN2_VL);
        command.args(["--image", CAT, "--max-new-tokens", &ANSWER.len().to_string()]);
        command
    };
    let tokenizer = fs::read(root().join(TINY_QWEN2_VL).join("tokenizer.json")).unwrap();
    let tokenizer: Value = serde_json::from_slice(&tokenizer).unwrap();
    let mut ids = vec![question().json::<Value>()["prompt_token_ids"].as_array().unwrap().last().unwrap().clone()];
    ids.extend(ANSWER.chars().map(|letter| tokenizer["model"]["vocab"][letter.to_string()].clone()));
    let biases: Value = (2..=ids.len()).map(|count| json!([ids[..count], 1000.0])).collect();

    let mut command = question();
    command.args(["--sequence-bias", &biases.to_string()]);
    let picture = annotated(command, "out.png", |command| assert_eq!(command.stdout_text().trim_end(), ANSWER));
    let [width, height] = size(&read(CAT));
    let at = |x: usize, y: usize| is_marked(&picture, [x * width / 1000, y * height / 1000]);
    assert_eq!(size(&picture), [width, height]);
    assert!(at(200, 650) && at(800, 650) && at(500, 900) && !at(100, 650) && !at(500, 970));
}

#[test]
fn a_request_that_cannot_be_drawn_is_refused_before_loading() {
    let folder = TempDir::new().unwrap();
    let requests: [(&[&str], &str, &str); 5] = [
        (&[], "out.png", "--image"),
        (&["--image", CAT, "--image", CAT], "out.png", "--image"),
        (&["--image", CAT], "out.txt", "png"),
        (&["--image", CAT], "out", "png"),
        (&["--image", CAT], "absent/out.png", "absent"),
    ];
    for (flags, file, culprit) in requests {
        for culprit in ["--annotate", culprit] {
            ask(NO_MODEL).args(flags).arg("--annotate").arg(folder.path().join(file)).assert_refused(culprit);
        }
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_input_is_never_overwritten() {
    let (folder, cat) = (TempDir::new().unwrap(), fs::read(root().join(CAT)).unwrap());
    let input = folder.path().join("cat.png");
    fs::write(&input, &cat).unwrap();
    fs::create_dir(folder.path().join("inner")).unwrap();
    for output in [input.clone(), folder.path().join("inner/../cat.png")] {
        ask(NO_MODEL).arg("--image").arg(&input).arg("--annotate").arg(output).assert_refused("overwrite");
    }
    assert!(fs::read(input).unwrap() == cat);
}

#[test]
fn a_model_that_gives_no_boxes_is_refused() {
    let folder = TempDir::new().unwrap();
    let output = folder.path().join("out.png");
    ask(TINY_SMOLVLM).args(["--image", CAT, "--annotate"]).arg(&output).assert_refused("--annotate");
    assert!(!output.exists());
}
