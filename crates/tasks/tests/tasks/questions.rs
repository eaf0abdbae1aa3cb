//! What prompts may be beyond what transformers takes, what is refused, and what is marked.

use ocellus_tasks::{Mark, ParseSettings, Question, Shape, Task, TaskError};

use crate::{at, mark, message};

const REGION: Option<[f64; 4]> = Some([10.0, 20.0, 300.0, 400.0]);

fn read(prompt: &str, region: Option<[f64; 4]>) -> Result<Question, TaskError> {
    Question::read(prompt, region, (1000, 500))
}

fn marks(prompt: &str, region: Option<[f64; 4]>, answer: &str) -> Vec<Mark> {
    let question = read(prompt, region).unwrap();
    question.marks(&question.parse(answer, &ParseSettings::default()).unwrap())
}

#[track_caller]
fn assert_refused(prompt: &str, region: Option<[f64; 4]>, words: &str, is_about_region: bool) {
    let error = read(prompt, region).unwrap_err();
    assert!(message(&error).contains(words), "{prompt}: {error}");
    assert_eq!(error.is_about_region(), is_about_region, "{error}");
}

#[test]
fn a_leading_tag_works_in_any_letter_case() {
    assert_eq!(read(" <od>\n", None), Ok(read("<OD>", None).unwrap()));
    assert_eq!(read("<Open_Vocabulary_Detection>A Cat", None).unwrap().text, "Locate A Cat in the image.");
}

#[test]
fn an_unknown_tag_lists_the_tasks() {
    for prompt in ["<DETECT>", "<detailed caption> please", "<OD2>"] {
        assert_refused(prompt, None, "is not a task", false);
        Task::ALL.iter().for_each(|task| assert_refused(prompt, None, task.tag(), false));
    }
}

#[test]
fn free_text_has_no_task_and_no_parsed_form() {
    let question = read("<loc_1> is where?", None).unwrap();
    assert_eq!((question.task, question.parse("here", &ParseSettings::default())), (None, None));
    assert!(question.notes.is_empty());
}

#[test]
fn doubtful_prompts_run_with_a_note() {
    for (prompt, words) in [
        (" ", "<CAPTION>"),
        ("<CAPTION_TO_PHRASE_GROUNDING>a <REGION_TO_OCR>", "only one task runs"),
        (&format!("<REGION_TO_OCR>{}", at(&[9, 9, 1, 1])), "swapped"),
    ] {
        let notes = read(prompt, None).unwrap().notes;
        assert!(notes.len() == 1 && notes[0].contains(words), "{notes:?}");
    }
}

#[test]
fn input_must_suit_the_task() {
    assert_refused("<od> cats", None, "<OD> takes no input", false);
    assert_refused("<OPEN_VOCABULARY_DETECTION> ", None, "needs words", false);
    let four = at(&[1, 2, 3, 4]);
    for input in [at(&[1, 2]), at(&[1, 2, 3, 4, 5]), at(&[1, 2, 3, 1000]), format!("{four} car"), "1,2,3,4".into()] {
        assert_refused(&format!("<REGION_TO_OCR>{input}"), None, "is not a region", false);
    }
    assert_refused("<REGION_TO_OCR>the sign", REGION, "is not a region", false);
}

#[test]
fn a_region_must_be_given_once_and_only_where_it_is_taken() {
    assert_refused("<REGION_TO_CATEGORY>", None, "needs a region", true);
    assert_refused(&format!("<REGION_TO_CATEGORY>{}", at(&[1, 2, 3, 4])), REGION, "give only one", true);
    assert_refused("<OD>", REGION, "<OD> takes no region", true);
    assert_refused("what is this?", REGION, "without a task takes no region", true);
}

#[test]
fn a_region_must_be_a_rectangle_in_the_picture() {
    for region in [[5., 5., 5., 9.], [1., 9., 5., 2.], [f64::NAN, 0., 5., 5.], [0., 0., f64::INFINITY, 5.]] {
        assert_refused("<REGION_TO_OCR>", Some(region), "is no rectangle", true);
    }
    for region in [[1000., 0., 1001., 5.], [-9., 0., 0., 5.], [0., 600., 5., 700.]] {
        assert_refused("<REGION_TO_OCR>", Some(region), "outside the 1000x500 image", true);
    }
    assert!(read("<REGION_TO_OCR>", Some([0., 0., 1000., 500.])).unwrap().notes.is_empty());
    let cut = read("<REGION_TO_OCR>", Some([-5., 10.5, 300., 700.])).unwrap();
    assert!(cut.notes[0].ends_with("cut to 0,10.5,300,500"), "{:?}", cut.notes);
}

#[test]
fn a_region_is_marked_with_what_was_said_of_it() {
    let answer = format!("<s>car{}</s><pad>", at(&[10, 40, 300, 800]));
    let expected = [mark("car", Shape::Box([10., 20., 300., 400.]))];
    assert_eq!(marks("<REGION_TO_CATEGORY>", REGION, &answer), expected);
    assert_eq!(marks(&format!("<REGION_TO_CATEGORY>{}", at(&[10, 40, 300, 800])), None, &answer), expected);
    assert_eq!(marks("<CAPTION>", None, &answer), []);
}

#[test]
fn findings_are_marked_in_their_shapes() {
    let (bins, corners) = (at(&[1, 2, 9, 2, 9, 8, 1, 8]), [[1., 1.], [9., 1.], [9., 4.], [1., 4.]]);
    let boxes = [mark("a", Shape::Box([1., 1., 9., 1.])), mark("a", Shape::Box([9., 4., 1., 4.]))];
    assert_eq!(marks("<OD>", None, &format!("a{bins}")), boxes);
    assert_eq!(marks("<OPEN_VOCABULARY_DETECTION>a", None, &format!("a{bins}")), boxes);
    assert_eq!(marks("<OCR_WITH_REGION>", None, &format!("a{bins}")), [mark("a", Shape::Quad(corners))]);
    let mask = Shape::Mask(vec![corners.to_vec()]);
    assert_eq!(marks("<REGION_TO_SEGMENTATION>", REGION, &bins), [mark("", mask.clone())]);
    assert_eq!(marks("<OPEN_VOCABULARY_DETECTION>a", None, &format!("a<poly>{bins}</poly>")), [mark("a", mask)]);
}
