//! The list that a person reads.

use ocellus_tasks::{ParseSettings, Task};

use crate::at;

#[test]
fn each_finding_gets_one_line() {
    let (four, eight, many) = (at(&[1, 2, 3, 4]), at(&[1, 2, 3, 4, 5, 6, 7, 8]), at(&Vec::from_iter(10..50)));
    for (task, answer, expected) in [
        (Task::Ocr, "<s> two\nlines</s>".into(), "two\nlines"),
        (Task::RegionToCategory, format!("car{four}"), "car"),
        (Task::ObjectDetection, format!("a\r\x07cat{eight}"), "a cat: box 1,2,3,4\na cat: box 5,6,7,8"),
        (Task::RegionProposal, four.clone(), "box 1,2,3,4"),
        (Task::OcrWithRegion, format!("EXIT{eight}"), "EXIT: corners 1,2 3,4 5,6 7,8"),
        (Task::RegionToSegmentation, eight.clone(), "mask 1,2 3,4 5,6 7,8"),
        (Task::RegionToSegmentation, many.clone(), "mask of 20 points within 10,11,48,49"),
        (Task::RegionToSegmentation, "<loc_1><sep><loc_1><sep>".into(), "mask with no points"),
        (
            Task::OpenVocabularyDetection,
            format!("cat<poly>{many}<sep>{four}</poly>"),
            "cat: mask of 22 points in 2 parts within 1,2,48,49",
        ),
    ] {
        assert_eq!(task.parse(&answer, (1000, 1000), &ParseSettings::default()).to_string(), expected);
    }
}

#[test]
fn an_empty_result_says_so() {
    for task in Task::ALL {
        assert_eq!(task.parse("<s></s>", (9, 9), &ParseSettings::default()).to_string(), "Nothing was found.");
    }
}
