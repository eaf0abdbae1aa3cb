//! Writes the npm package's types from ours. Set `OCELLUS_WRITE_TYPES` to update the file that this test compares.

use std::path::Path;

use ocellus_tasks::ParseSettings;
use serde::Serialize;
use ts_rs::{Config, TS};

use crate::{
    Alternative, Answer, Benchmark, EarlyStopping, Findings, FinishReason, Footprint, Input, Inspection, KernelCheck,
    KernelProfile, Limits, Options, Precision, Profile, SelfTest, Sequence, Speed, Stage, StageProfile, Startup,
    StepCounts, Task, Timings, TokenLogprob, Window, Workload,
};

const HEADER: &str = r#"// Generated from the Rust types by crates/ocellus/src/typescript.rs, which says how to update it.

import type { Boxes, BoxesOrMasks, Masks, Parsed, Quads } from "./tasks.js";
"#;

fn declare<T: TS>(config: &Config) -> String {
    format!("{}export {}\n", T::docs().unwrap_or_default(), T::decl(config))
}

fn union<T: Serialize>(name: &str, values: &[T]) -> String {
    let values: Vec<String> = values.iter().map(|value| serde_json::to_string(value).unwrap()).collect();
    format!("export type {name} = {};\n", values.join(" | "))
}

fn options(config: &Config) -> String {
    let field = |(field, kind): (&crate::OptionField, String)| {
        let kind = if field.name.ends_with("eos_token_id") { format!("number | {kind}") } else { kind };
        format!("  /** {} */\n  {}?: {kind};\n", field.help, field.name)
    };
    let fields: String = Options::FIELDS.iter().zip(Options::typescript(config)).map(field).collect();
    let help = "Anything left out comes from the request's `config`, then the checkpoint's files, then transformers' defaults.";
    format!("/** {help} */\nexport interface GenerateOptions {{\n{fields}}}\n")
}

fn findings() -> String {
    let entry = |task: Task| {
        let kind = match task.parse("", (1, 1), &ParseSettings::default()).findings {
            Findings::Text(_) => "string",
            Findings::Boxes(_) => "Boxes",
            Findings::Quads(_) => "Quads",
            Findings::Masks(_) => "Masks",
            Findings::BoxesOrMasks { .. } => "BoxesOrMasks",
        };
        format!("  {:?}: {kind};\n", task.tag())
    };
    format!(
        "/** What each task of Florence-2 gives. */\nexport interface Findings {{\n{}}}\n",
        Task::ALL.map(entry).concat()
    )
}

fn source() -> String {
    let config = &Config::default().with_large_int("number");
    let declarations = [
        HEADER.into(),
        union("Input", Input::ALL),
        union("Precision", Precision::ALL),
        options(config),
        declare::<EarlyStopping>(config),
        declare::<Limits>(config),
        findings(),
        declare::<Answer>(config),
        declare::<Window>(config),
        declare::<Sequence>(config),
        declare::<FinishReason>(config),
        declare::<Alternative>(config),
        declare::<TokenLogprob>(config),
        declare::<Timings>(config),
        declare::<Stage>(config),
        declare::<Inspection>(config),
        declare::<Footprint>(config),
        declare::<SelfTest>(config),
        declare::<KernelCheck>(config),
        declare::<Speed>(config),
        declare::<Workload>(config),
        declare::<Benchmark>(config),
        declare::<Startup>(config),
        declare::<StepCounts>(config),
        declare::<Profile>(config),
        declare::<StageProfile>(config),
        declare::<KernelProfile>(config),
    ];
    let text = declarations.join("\n").replace("JsonValue", "Record<string, unknown>");
    text.lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

#[test]
fn the_packages_types_are_those_of_the_crate() {
    let (file, source) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../web/src/generated.ts"), source());
    if std::env::var_os("OCELLUS_WRITE_TYPES").is_some() {
        std::fs::write(&file, &source).unwrap();
    }
    let written = std::fs::read_to_string(&file).unwrap().replace("\r\n", "\n");
    assert!(written == source, "{} is out of date; run this test with OCELLUS_WRITE_TYPES=1", file.display());
}
