//! Checks of the choice of tokens, and of replaying it.

use burn::tensor::{Int, Tensor};

use super::Suite;
use super::data::Data;
use crate::sample::definition;
use crate::{Cursor, Device, DeviceError, Recording, Sampling, choose_tokens};

pub(super) async fn check(suite: &mut Suite) {
    let cuts =
        [(0.0, 0, 1.0), (1.0, 0, 1.0), (0.7, 5, 1.0), (1.3, 0, 0.6), (3.0, 40, 0.9), (2.0, 1, 0.5), (1.0, 9999, 0.0)];
    let sampling = |(row, &(temperature, top_k, top_p)): (usize, &(f32, u32, f32))| Sampling {
        temperature,
        top_k,
        top_p,
        seed: (row as u64) << 31,
    };
    let settings: Vec<Sampling> = cuts.iter().cycle().take(3 * cuts.len()).enumerate().map(sampling).collect();

    for vocabulary in [1, 7, 1300] {
        let mut logits = Data::random(5, [settings.len(), vocabulary], 6.0);
        // A tie for the best, a masked token, and both signs of NaN.
        logits.values[vocabulary / 2] = 7.0;
        logits.values[vocabulary - 1] = 7.0;
        if vocabulary > 1 {
            logits.values[4 * vocabulary] = f32::NEG_INFINITY;
        }
        logits.values[7 * vocabulary] = f32::NAN;
        logits.values[12 * vocabulary - 1] = -f32::NAN;
        let difference = async {
            let actual = steps(&suite.device, &logits, &settings, choose_tokens).await?;
            let expected = steps(&suite.cpu, &logits, &settings, definition).await?;
            let wrong = actual.iter().zip(&expected).position(|(actual, expected)| actual != expected);
            Ok(wrong.map(|at| format!("draw {at} gave {:?}, not {:?}", actual[at], expected[at])))
        };
        let difference = difference.await;
        suite.report(format!("replayed choice among {vocabulary} tokens"), difference).await;
    }
}

type Choose = fn(&Device, &Tensor<2>, &Tensor<2, Int>, &mut Tensor<2, Int>);

/// The cursors after each of several steps, all queued before the first is read.
async fn steps(
    device: &Device,
    logits: &Data<2>,
    settings: &[Sampling],
    choose: Choose,
) -> Result<Vec<Cursor>, DeviceError> {
    let cursor = |row: u32| Cursor { token: 0, position: [row, 2, 3], sequence: 11, index: row };
    let mut cursors = Cursor::upload(device, &(0..settings.len() as u32).map(cursor).collect::<Vec<_>>());
    let (logits, settings) = (logits.on(device), Sampling::upload(device, settings));
    let mut recording = Recording::default();
    let mut reads = Vec::new();
    for _ in 0..3 {
        recording.run(device, |device| choose(device, &logits, &settings, &mut cursors))?;
        // A read that nobody waits for must not disturb later ones.
        drop(Cursor::read(device, &cursors));
        reads.push(Cursor::read(device, &cursors));
    }
    let mut all = Vec::new();
    for read in reads {
        all.extend(read.await?);
    }
    Ok(all)
}
