//! Generated prompts, answers and shapes. None may panic, and long ones must not take long.

use fastrand::Rng;
use ocellus_tasks::{ParseSettings, Question, Shape, Task, annotate, qwen_marks};

use crate::{at, grey, mark, message};

const PIECES: &str = "cat~it~ ~\n~é~猫~\0~<~>~<loc_~<loc_99999999999999999999999>~<loc_٣>~<sep>~<poly>~</poly>~<s>~</s>~\
    <pad>~<od>~(~)~,~. ~(1,2),(900,800)~,(5,999999999999999999999999999999999999999)~<|box_start|>~<|object_ref_end|>";

const SIZES: [(usize, usize); 7] = [(1, 1), (2, 90), (90, 2), (40, 40), (120, 70), (9000, 1), (1, 9000)];

const NUMBERS: [f32; 10] = [0.0, 0.5, 1.0, 30.0, 70.0, -8.0, 1e30, -1e30, f32::INFINITY, f32::NAN];

fn text(random: &mut Rng) -> String {
    let pieces: Vec<_> = PIECES.split('~').collect();
    let length = random.usize(..10);
    let piece = |_| match random.u8(..3) {
        0 => at(&(0..random.u8(..12)).map(|_| random.u32(..1000)).collect::<Vec<_>>()),
        _ => pieces[random.usize(..pieces.len())].into(),
    };
    (0..length).map(piece).collect()
}

fn number(random: &mut Rng) -> f32 {
    if random.bool() { random.f32() * 100.0 } else { random.choice(NUMBERS).unwrap() }
}

#[test]
fn no_prompt_or_answer_panics() {
    let (mut random, settings) = (Rng::with_seed(6), ParseSettings::default());
    let mut drawings = 0;
    for round in 0..6000 {
        let (task, size) = (random.choice(Task::ALL).unwrap(), random.choice(SIZES).unwrap());
        let (input, answer) = (text(&mut random), text(&mut random));
        let prompt = random.choice([task.tag().into(), format!("{task}{input}"), input]).unwrap();
        let region = (random.u8(..4) == 0).then(|| [(); 4].map(|()| f64::from(number(&mut random))));

        let parsed = task.parse(&answer, random.choice([size, (0, 0), (usize::MAX, 1)]).unwrap(), &settings);
        assert!(!parsed.to_string().ends_with('\n'));
        serde_json::to_string(&parsed).unwrap();
        let mut marks = qwen_marks(&answer, size);
        match Question::read(&prompt, region, size) {
            Ok(question) => marks.extend(question.parse(&answer, &settings).iter().flat_map(|it| question.marks(it))),
            Err(error) => drop(message(&error)),
        }
        if round % 4 == 0 && !marks.is_empty() {
            let drawn = annotate(&grey(size.0, size.1), &marks);
            assert_eq!((drawn.width(), drawn.height()), size);
            drawings += 1;
        }
    }
    assert!(drawings > 100, "{drawings}");
}

#[test]
fn no_shape_panics() {
    let mut random = Rng::with_seed(7);
    for _ in 0..300 {
        let (width, height) = random.choice(SIZES).unwrap();
        let points = [(); 4].map(|()| [number(&mut random), number(&mut random)]);
        let sides = Shape::Box([points[0][0], points[0][1], points[1][0], points[1][1]]);
        let mask = Shape::Mask(vec![points[..random.usize(..4)].to_vec(), points[random.usize(..4)..].to_vec()]);
        let marks = [sides, Shape::Quad(points), mask].map(|shape| mark(&text(&mut random), shape));
        assert_eq!(annotate(&grey(width, height), &marks).width(), width);
    }
}

/// A scanner that went back over its text would take minutes.
#[test]
fn long_answers_are_read_in_one_pass() {
    for piece in ["<", "<loc_1>", "<poly>", "a<loc_1><loc_2><loc_3>", "<loc_1><sep>", "(", "(1,2),", "(1,2)"] {
        let answer = piece.repeat(20_000);
        for task in [Task::OcrWithRegion, Task::RegionProposal, Task::OpenVocabularyDetection] {
            task.parse(&answer, (9, 9), &ParseSettings::default());
        }
        qwen_marks(&answer, (9, 9));
    }
}
