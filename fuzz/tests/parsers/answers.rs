//! Florence-2's prompts, answers and settings, and Qwen2-VL's boxes.

use ocellus_fuzz::{Parser, accepted, texts};
use ocellus_tasks::{Findings, Labelled, Mark, ParseSettings, Question, Shape, Task, qwen_marks};
use serde_json::{Value, json};

/// A bin is then a pixel, and so is a thousandth.
const SIZE: (usize, usize) = (1000, 1000);

const BOX: &str = "<loc_10><loc_20><loc_30><loc_999>";
const QWEN_BOX: &str = "<|object_ref_start|>cat<|object_ref_end|><|box_start|>(10,20),(30,999)<|box_end|>";

pub const FLORENCE: Parser = Parser {
    name: "florence",
    seeds: || {
        texts(&[
            format!("</s><s>a cat{BOX}{BOX}it{BOX}</s><pad>"),
            format!("STOP{BOX}{BOX}\nGO{BOX}{BOX}"),
            format!("nose<poly>{BOX}{BOX}<sep>{BOX}</poly><poly>{BOX}</poly>"),
        ])
    },
    rounds: 1500,
    property: findings_come_from_the_answer,
};

pub const QUESTION: Parser = Parser {
    name: "question",
    seeds: || {
        let inputs = |task: Task| ["", " a cat", BOX].map(|input| format!("{task}{input}"));
        [texts(&Task::ALL.map(inputs).concat()), texts(&["What is <this>?"])].concat()
    },
    rounds: 10_000,
    property: a_prompt_is_a_task_or_stays_as_it_is,
};

pub const QWEN: Parser = Parser {
    name: "qwen",
    seeds: || texts(&[QWEN_BOX, "Look. A sign: (1,2), (900,2),(900,80),(1,80) and 猫(5, 5),(1200,70)"]),
    rounds: 10_000,
    property: marks_lie_in_the_picture,
};

pub const PROCESSOR: Parser = Parser {
    name: "processor",
    seeds: || {
        let grounding = json!({"banned_grounding_tokens": ["it", "the"]});
        texts(&[json!({"post_processor_config": {"ocr": {"AREA_THRESHOLD": 0.01}, "phrase_grounding": grounding}})])
    },
    rounds: 2000,
    property: only_listed_phrases_are_banned,
};

fn count_numbers(value: &Value) -> usize {
    value.as_array().map_or(usize::from(value.is_number()), |items| items.iter().map(count_numbers).sum())
}

fn findings_come_from_the_answer(input: &[u8]) -> Option<()> {
    let (answer, settings) = (String::from_utf8_lossy(input), ParseSettings::default());
    let mut numbers = 0;
    for task in Task::ALL {
        let parsed = task.parse(&answer, SIZE, &settings);
        assert!(!parsed.to_string().is_empty());
        let result = json!(parsed)[task.tag()].take();
        assert_eq!(result.is_string(), task.gives_text());
        let columns: Vec<&Value> = result.as_object().into_iter().flat_map(|columns| columns.values()).collect();
        for [places, labels] in columns.as_chunks::<2>().0 {
            assert_eq!(places.as_array().unwrap().len(), labels.as_array().unwrap().len());
            let count = count_numbers(places);
            assert!(count.is_multiple_of(2) && count <= answer.matches('>').count(), "{task} gave {result}");
            numbers += count;
        }
    }
    // Whatever follows a finished box leaves it as it is.
    let parsed = Task::ObjectDetection.parse(&format!("cat{BOX} {answer}"), SIZE, &settings);
    let first = Labelled { label: "cat".to_owned(), place: [10, 20, 30, 999] };
    assert!(matches!(&parsed.findings, Findings::Boxes(boxes) if boxes.first() == Some(&first)), "{parsed:?}");
    (numbers > 0).then_some(())
}

fn a_prompt_is_a_task_or_stays_as_it_is(input: &[u8]) -> Option<()> {
    let prompt = String::from_utf8_lossy(input);
    let question = accepted(Question::read(&prompt, None, SIZE))?;
    let Some(task) = question.task else {
        assert_eq!(question.text, prompt);
        return Some(());
    };
    assert!(prompt.to_ascii_uppercase().contains(task.tag()) && !question.text.starts_with('<'), "{question:?}");
    if let Some(rest) = prompt.strip_prefix(task.tag()) {
        let respelt = format!(" {}{rest}", task.tag().to_lowercase());
        assert_eq!(Question::read(&respelt, None, SIZE).unwrap(), question);
    }
    Some(())
}

fn marks_lie_in_the_picture(input: &[u8]) -> Option<()> {
    let text = String::from_utf8_lossy(input);
    let marks = qwen_marks(&format!("{QWEN_BOX}{text}"), SIZE);
    assert_eq!(marks[0], Mark { label: "cat".into(), shape: Shape::Box([10.0, 20.0, 30.0, 999.0]) });
    assert!(2 * (marks.len() - 1) <= text.matches('(').count());
    for mark in &marks {
        let coordinates = match &mark.shape {
            Shape::Box(sides) => &sides[..],
            Shape::Quad(corners) => corners.as_flattened(),
            Shape::Mask(_) => panic!("Qwen2-VL writes no masks"),
        };
        assert!(coordinates.iter().all(|coordinate| (0.0..=1000.0).contains(coordinate)), "{mark:?}");
    }
    (marks.len() > 1).then_some(())
}

fn only_listed_phrases_are_banned(input: &[u8]) -> Option<()> {
    let config: Value = serde_json::from_slice(input).ok()?;
    let settings = accepted(ParseSettings::of_processor(&config))?;
    let tasks = &config["post_processor_config"];
    let listed = tasks["phrase_grounding"]["banned_grounding_tokens"].as_array();
    let is_banned = tasks.is_null() || listed.is_some_and(|phrases| phrases.contains(&json!("it")));
    let parsed = Task::PhraseGrounding.parse(&format!("it{BOX}"), SIZE, &settings);
    assert_eq!(parsed.findings == Findings::Boxes(Vec::new()), is_banned);
    Some(())
}
