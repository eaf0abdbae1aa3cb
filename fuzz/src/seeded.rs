//! The ordinary test run, which is the same every time.

use std::collections::HashSet;
use std::time::Duration;
use std::{env, fs};

use fastrand::Rng;

use crate::Parser;
use crate::inputs::{addressed, addressee, finds_folder, paths_below};
use crate::judge::{Fault, Judge};
use crate::mutate::mutated;

/// Far above what any input takes, since the other tests of the process count towards it.
const DEADLINE: Duration = Duration::from_secs(120);

/// Replays the target's finds, tries each parser's seeds and their mutations, and describes each distinct fault.
pub fn faults(target: &str, parsers: &[Parser]) -> Vec<String> {
    let (judge, mut faults) = (Judge::new(DEADLINE), Vec::new());
    for path in paths_below(&finds_folder(target)) {
        let (find, name) = (fs::read(&path).unwrap(), path.display().to_string());
        let (index, input) = addressee(parsers, &find).unwrap_or_else(|| panic!("{name} names no parser of {target}"));
        if let Err(Fault { place, message }) = judge.run(&parsers[index], input, &name) {
            faults.push(format!("{name} fails at {place}: {message}"));
        }
    }
    faults.extend(parsers.iter().flat_map(|parser| faults_of(parser, &judge)));
    faults
}

fn faults_of(parser: &Parser, judge: &Judge) -> Vec<String> {
    let (mut faults, mut places) = (Vec::new(), HashSet::new());
    let mut accepts = |case: String, input: &[u8]| {
        let name = format!("{}, {case},", parser.name);
        judge.run(parser, input, &name).unwrap_or_else(|Fault { place, message }| {
            if places.insert(place.clone()) {
                let path = env::temp_dir().join(format!("ocellus-{}-{}", parser.name, case.replace(' ', "-")));
                let _ = fs::write(&path, addressed(parser, input));
                faults.push(format!("{name} fails at {place}: {message}\nAs a find, it is {}", path.display()));
            }
            false
        })
    };
    let (seeds, mut accepted) = ((parser.seeds)(), 0);
    for (index, seed) in seeds.iter().enumerate() {
        accepts(format!("sample {index}"), seed);
    }
    for seed in 0..parser.rounds {
        let mut random = Rng::with_seed(seed);
        let start = random.choice(&seeds).unwrap();
        accepted += u64::from(accepts(format!("seed {seed}"), &mutated(start, &seeds, &mut random)));
    }
    if accepted == 0 {
        faults.push(format!("{} accepted no mutation, so its properties were not tested", parser.name));
    }
    faults
}
