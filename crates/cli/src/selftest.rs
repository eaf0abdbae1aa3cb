//! `ocellus selftest`: the kernel checks, on the user's own device.

use clap::Args;
use ocellus::SelfTest;

use crate::failure::Failure;
use crate::model::Device;
use crate::progress::Progress;
use crate::terminal;

#[derive(Args)]
pub struct Arguments {
    /// `auto` takes a hardware GPU, else the CPU; a named API takes a software adapter too
    #[arg(long, value_enum, default_value_t = Device::Auto)]
    device: Device,
    /// Print one JSON object, with every check
    #[arg(long)]
    json: bool,
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let progress = Progress::default();
    let outcome =
        ocellus::self_test(arguments.device.into(), |done, total| progress.counting("Checking kernels", done, total))
            .await;
    progress.clear();
    let outcome = outcome?;
    let failed = outcome.checks.iter().filter(|check| check.failure.is_some()).count();
    if arguments.json { terminal::print_json(&outcome) } else { terminal::print(&report(&outcome, failed)) }?;
    if failed == 0 {
        return Ok(());
    }
    Err(Failure::Other(format!(
        "{failed} checks failed, so answers on this device may be wrong; update its driver or use another --device, and \
         report this with the output of `ocellus selftest` and `ocellus devices`"
    )))
}

fn report(SelfTest { device, checks, speed, .. }: &SelfTest, failed: usize) -> String {
    let failures = checks.iter().filter_map(|it| Some(format!("FAILED      {}: {}\n", it.name, it.failure.as_ref()?)));
    format!(
        "Ocellus     {} on {} {}\nDevice      {device}\n{}Kernels     {} of {} checks passed\n\
         Bandwidth   {:.1} GB/s of weights, which sets the speed of answers\n\
         Arithmetic  {:.1} GFLOP/s, which sets the speed of prompts and images\n",
        env!("CARGO_PKG_VERSION"),
        std::env::consts::OS,
        std::env::consts::ARCH,
        failures.collect::<String>(),
        checks.len() - failed,
        checks.len(),
        speed.weight_gigabytes_per_second,
        speed.gigaflops,
    )
}
