//! A benchmark's figures as text.

use indicatif::HumanBytes;
use ocellus::{Benchmark, Profile, StepCounts};

pub fn table(figures: &Benchmark, peak_host_bytes: Option<u64>) -> String {
    let bytes = |bytes: Option<u64>| bytes.map(|bytes| HumanBytes(bytes).to_string());
    let time = |ms: f64| Some(format!("{ms:.0} ms"));
    let rate = |tokens: f64| Some(format!("{tokens:.1} tokens/s"));
    let startup = &figures.startup;
    let speeds = rows([
        ("Model", Some(figures.model.clone())),
        ("Device", Some(figures.device.clone())),
        ("Load", time(figures.load_ms)),
        ("  opening the device", time(startup.device_ms)),
        ("  config and tokenizer", time(startup.files_ms)),
        ("  weights", time(startup.weights_ms)),
        ("  the remaining shaders", time(startup.shaders_ms)),
        ("First token after that", time(startup.first_token_ms)),
        ("Image, one tile", figures.image_ms.and_then(time)),
        ("Sound, five seconds", figures.audio_ms.and_then(time)),
        (&format!("Prefill, {} tokens", figures.prompt_tokens), rate(figures.prefill_tokens_per_s)),
        (&format!("Decode, {} tokens", figures.new_tokens), rate(figures.decode_tokens_per_s)),
        ("Beams", (figures.num_beams > 1).then(|| figures.num_beams.to_string())),
        ("Per-layer row", figures.row_ms.map(|time| format!("{time:.3} ms"))),
        ("Bandwidth in decode", Some(format!("{:.2} GB/s", figures.bandwidth_gb_per_s))),
        ("Peak memory, process", bytes(peak_host_bytes)),
        ("Peak memory, GPU", bytes(figures.peak_device_bytes)),
    ]);
    let parts = [Some(speeds), figures.steps.as_ref().map(steps), figures.profile.as_ref().map(profile)];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn rows<const N: usize>(rows: [(&str, Option<String>); N]) -> String {
    rows.into_iter().filter_map(|(label, value)| Some(format!("{label:<28}{}\n", value?))).collect()
}

fn steps(counts: &StepCounts) -> String {
    let number = |value: f64| Some(((value * 100.0).round() / 100.0).to_string());
    let counted = rows([
        ("  dispatches", number(counts.dispatches)),
        ("  dispatches a layer", number(counts.layer_dispatches)),
        ("  submits", number(counts.submits)),
        ("  buffers created", number(counts.buffers)),
        ("  bind groups created", number(counts.bind_groups)),
        ("  shaders compiled", number(counts.shaders)),
        ("  bytes read back", number(counts.bytes_read_back)),
        ("  waits for the host", number(counts.waits)),
        ("  readings of each weight", number(counts.weight_reads)),
        ("  host time", Some(format!("{:.2} ms", counts.host_ms))),
        ("Shaders for new lengths", Some(counts.new_length_shaders.to_string())),
    ]);
    format!("For a token in steady decode:\n{counted}")
}

fn profile(profile: &Profile) -> String {
    let mut text =
        format!("The device's peaks are {:.1} GB/s and {:.0} GFLOP/s.\n", profile.bandwidth_gb_per_s, profile.gflops);
    for stage in &profile.stages {
        let title = format!("{}, {:.1} ms", stage.stage, stage.ms);
        text += &format!("\n{title:<28} calls        ms  time    GB/s  GFLOP/s  of peak\n");
        for kernel in &stage.kernels {
            text += &format!(
                "  {:<26}{:>6}{:>10.2}{:>5.0}%{:>8.1}{:>9.1}{:>8.0}%\n",
                kernel.name,
                kernel.calls,
                kernel.ms,
                100.0 * kernel.ms / stage.ms.max(f64::MIN_POSITIVE),
                kernel.gb_per_s,
                kernel.gflops,
                100.0 * kernel.share_of_peak,
            );
        }
    }
    text
}
