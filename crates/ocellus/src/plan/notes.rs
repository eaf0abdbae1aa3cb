//! Telling the user of settings that cannot change the answer.

use super::Plan;
use super::layers::Layers;
use crate::EarlyStopping;

/// Below this a top-p keeps only the likeliest token, unless the model has no idea.
const POINTLESS_TOP_P: f32 = 0.01;

pub fn idle_settings(plan: &Plan, layers: Layers, prompt: usize) -> Vec<String> {
    let asked = layers.asked();
    let differs = |value: Option<f32>, neutral: f32| value.is_some_and(|value| value != neutral);
    let sampling = [
        ("temperature", differs(asked.temperature, 0.0) && differs(asked.temperature, 1.0)),
        ("top_k", asked.top_k.is_some_and(|count| count > 1)),
        ("top_p", differs(asked.top_p, 1.0)),
        ("min_p", differs(asked.min_p, 0.0)),
        ("typical_p", differs(asked.typical_p, 1.0)),
        ("epsilon_cutoff", differs(asked.epsilon_cutoff, 0.0)),
        ("eta_cutoff", differs(asked.eta_cutoff, 0.0)),
        ("seed", asked.seed.is_some()),
    ];
    let beams = [
        ("length_penalty", asked.length_penalty.is_some_and(|power| power != 1.0) && plan.returned == 1),
        ("early_stopping", asked.early_stopping.is_some_and(|mode| mode != EarlyStopping::default())),
        ("renormalize_logits", asked.renormalize_logits == Some(true)),
    ];
    let lookup = [("prompt_lookup_num_tokens", asked.prompt_lookup_num_tokens.is_some_and(|count| count > 0))];
    let matching = [("max_matching_ngram_size", asked.max_matching_ngram_size.is_some())];
    let dropping = [("drop_stop_word", asked.drop_stop_word == Some(true))];
    let forcing = [("forced_bos_token_id", asked.forced_bos_token_id.is_some())];
    let groups: [(&[(&str, bool)], bool, &str); 6] = [
        (&sampling, !plan.samples(), "sampling is off; a positive temperature turns it on"),
        (&beams, plan.beams == 1, "there is one beam"),
        (&lookup, plan.lookup.is_none(), "it drafts for one sequence only"),
        (&matching, plan.lookup.is_none(), "prompt lookup is off"),
        (&dropping, plan.stop_words.words.is_empty(), "there are no stop words"),
        (&forcing, prompt > 1, "it follows a prompt of one token only, as in transformers"),
    ];

    let mut notes = Vec::new();
    for (settings, idle, reason) in groups {
        let names: Vec<&str> = settings.iter().filter(|(_, given)| idle && *given).map(|(name, _)| *name).collect();
        match names[..] {
            [] => {}
            [only] => notes.push(format!("{only} has no effect, because {reason}")),
            _ => notes.push(format!("{} have no effect, because {reason}", names.join(", "))),
        }
    }
    notes.extend(pointless_temperature(plan, layers));
    if plan.min_new_tokens > plan.max_new_tokens {
        let (least, most) = (plan.min_new_tokens, plan.max_new_tokens);
        notes.push(format!("the minimum length of {least} new tokens cannot be reached within the limit of {most}"));
    }
    notes
}

/// Whether cuts from a lower layer than the one that asks for sampling leave one token to sample from.
fn pointless_temperature(plan: &Plan, layers: Layers) -> Option<String> {
    let asking = layers.in_order().iter().position(|layer| layer.temperature.is_some() || layer.do_sample.is_some())?;
    if asking == 2 || !plan.samples() || plan.beams > 1 {
        return None;
    }
    let upper = &layers.in_order()[..=asking];
    let (top_k, top_p) = (plan.sampling.top_k, plan.sampling.top_p);
    let by_k = top_k == 1 && upper.iter().all(|layer| layer.top_k.is_none());
    // The likeliest of k tokens has at least a share of 1/k.
    let reached = top_p <= POINTLESS_TOP_P || (top_k > 1 && top_p * top_k as f32 <= 1.0);
    let by_p = reached && upper.iter().all(|layer| layer.top_p.is_none());
    let (cuts, remedy) = match (by_k, by_p) {
        (true, true) => (format!("top_k of 1 and top_p of {top_p} leave"), "top_k to 0 and top_p to 1"),
        (true, false) => ("top_k of 1 leaves".into(), "top_k to 0"),
        (false, true) => (format!("top_p of {top_p} leaves"), "top_p to 1"),
        (false, false) => return None,
    };
    Some(format!("temperature has no effect, because the inherited {cuts} only the likeliest token; set {remedy}"))
}
