//! Asking one prompt of each window of a long recording.

use ocellus_media::AudioWindow;
use ocellus_models::{Input, ModelError};
use web_time::Instant;

use super::{Event, Events, answer_once};
use crate::model::Loaded;
use crate::prompt::{Prompt, check_input};
use crate::{Answer, Error, FinishReason, Part, Request, Window};

/// The request has a recording. `started` holds for all windows, and so does a limit on the time.
pub async fn answer(
    model: &Loaded,
    request: Request,
    seconds: f64,
    events: &Events,
    started: Instant,
) -> Result<Answer, Error> {
    check_input(model, Input::Audio)?;
    let recordings: Vec<_> =
        request.parts().filter_map(|part| if let Part::Audio(audio) = part { Some(audio) } else { None }).collect();
    let [recording] = recordings[..] else {
        return Err(Error::invalid_option("audio_window", seconds, "left out when there are several recordings"));
    };
    let windows = recording.windows(seconds);
    let about = |window: &AudioWindow| {
        let mut request = request.clone();
        let parts = request.messages.iter_mut().flat_map(|message| &mut message.parts);
        parts.filter(|part| part.input() == Input::Audio).for_each(|part| *part = Part::Audio(window.audio.clone()));
        request
    };
    // What does not fit is refused before any window is answered.
    if let Some(longest) = windows.iter().max_by_key(|window| window.audio.samples().len()) {
        Prompt::build(model, &about(longest).messages, &request.checked_options()?).map_err(|error| match error {
            Error::Model(ModelError::AudioTooLong { limit, .. }) => {
                Error::invalid_option("audio_window", seconds, format!("at most this model's limit of {limit} seconds"))
            }
            other => other,
        })?;
    }

    let (limit, mut answers) = (request.checked_options()?.max_time.unwrap_or(f64::INFINITY), Vec::new());
    for window @ &AudioWindow { start, end, .. } in &windows {
        if !answers.is_empty() {
            // A window that ends with its first token never looks at the clock.
            let late = (started.elapsed().as_secs_f64() >= limit).then_some(FinishReason::Time);
            if let Some(finish_reason) = events.is_cancelled().then_some(FinishReason::Cancelled).or(late) {
                events.note(&format!("the recording was not heard from {start:.2} seconds on")).await;
                return Ok(Answer { finish_reason, ..joined(answers) });
            }
            events.send(Event::Text("\n".into())).await;
        }
        events.send(Event::Window { start, end }).await;
        answers.push(Window { start, end, answer: answer_once(model, about(window), events, started).await? });
    }
    Ok(joined(answers))
}

fn joined(windows: Vec<Window>) -> Answer {
    let mut whole = Answer { sequences: None, thought: None, ..windows[0].answer.clone() };
    for Window { answer, .. } in &windows[1..] {
        whole.text.extend(["\n", &answer.text]);
        whole.token_ids.extend(&answer.token_ids);
        whole.logprobs.iter_mut().for_each(|all| all.extend(answer.logprobs.iter().flatten().cloned()));
        if answer.finish_reason != FinishReason::Stop {
            whole.finish_reason = answer.finish_reason;
        }
        whole.peak_device_bytes = answer.peak_device_bytes;
        whole.timings.preprocess_ms += answer.timings.preprocess_ms;
        whole.timings.encode_ms += answer.timings.encode_ms;
        whole.timings.prefill_ms += answer.timings.prefill_ms;
        whole.timings.decode_ms += answer.timings.decode_ms;
    }
    Answer { windows: Some(windows), ..whole }
}
