//! Telling the user of settings that cannot change the answer.

use ocellus_models::{Boxes, Input};

use super::Plan;
use super::layers::Layers;
use crate::model::Loaded;
use crate::{EarlyStopping, Options, Request};

/// Below this a top-p keeps only the likeliest token, unless the model has no idea.
const POINTLESS_TOP_P: f32 = 0.01;

/// An option's name, and whether it has a value that asks for something.
type Setting = (&'static str, bool);

pub fn idle_settings(plan: &Plan, layers: Layers, prompt: usize) -> Vec<String> {
    let asked = layers.asked();
    let beams = [
        ("length_penalty", asked.length_penalty.is_some_and(|power| power != 1.0) && plan.returned == 1),
        ("early_stopping", asked.early_stopping.is_some_and(|mode| mode != EarlyStopping::default())),
        ("renormalize_logits", asked.renormalize_logits == Some(true)),
    ];
    let lookup = [("prompt_lookup_num_tokens", asked.prompt_lookup_num_tokens.is_some_and(|count| count > 0))];
    let matching = [("max_matching_ngram_size", asked.max_matching_ngram_size.is_some())];
    let dropping = [("drop_stop_word", asked.drop_stop_word == Some(true))];
    let forcing = [("forced_bos_token_id", asked.forced_bos_token_id.is_some())];
    let total = |layer: &Options| layer.min_new_tokens.is_some() && layer.min_length.is_some_and(|total| total > 0);
    let minimum = [("min_length", total(layers.request) || total(layers.config))];
    let groups: [(&[Setting], bool, &str); 7] = [
        (&sampling_settings(&asked), !plan.samples(), "sampling is off; a positive temperature turns it on"),
        (&beams, plan.beams == 1, "there is one beam"),
        (&lookup, plan.lookup.is_none(), "it drafts for one sequence only"),
        (&matching, plan.lookup.is_none(), "prompt lookup is off"),
        (&dropping, plan.stop_words.words.is_empty(), "there are no stop words"),
        (&forcing, prompt > 1, "it follows a prompt of one token only, as in transformers"),
        (&minimum, true, "min_new_tokens is given too"),
    ];

    let idle = groups.into_iter().filter(|(_, idle, _)| *idle);
    let mut notes: Vec<String> = idle.filter_map(|(settings, _, reason)| no_effect(settings, reason)).collect();
    notes.extend(pointless_sampling(plan, layers));
    if plan.min_new_tokens > plan.max_new_tokens {
        let (least, most) = (plan.min_new_tokens, plan.max_new_tokens);
        notes.push(format!("the minimum length of {least} new tokens cannot be reached within the limit of {most}"));
    }
    notes
}

/// The settings for images, videos, audio and the template that this model or this request has no use for.
pub fn idle_input_settings(asked: &Options, model: &Loaded, request: &Request) -> Vec<String> {
    let ignored = model.network.vision.as_ref().map_or(&[][..], |vision| vision.preprocessor.ignores());
    let (splitting, sizing): (Vec<&str>, Vec<&str>) = ignored.iter().partition(|&&name| name == "image_splitting");
    let thinks = model.template.as_ref().is_some_and(|template| template.reads("enable_thinking"));
    let groups: [(&[&str], bool, &str); 8] = [
        (
            &["max_image_tokens", "max_soft_tokens", "image_splitting", "min_pixels", "max_pixels"],
            model.network.vision.is_none(),
            if model.could_take(Input::Image) {
                "images are not among the inputs"
            } else if model.network.hearing.is_some() {
                "the model takes no images"
            } else {
                "the model takes text only"
            },
        ),
        (&splitting, true, "the model does not split images"),
        (&sizing, true, "the model sizes images another way; max_image_tokens works in all"),
        (&["fps", "num_frames"], !request.has(Input::Video), "there is no video"),
        (&["region"], model.boxes != Some(Boxes::Tasks), "only Florence-2 takes one"),
        (&["decoder_start_token_id"], !model.network.decoder.has_encoder(), "the model has no encoder"),
        (&["audio_window"], !request.has(Input::Audio), "there is no audio"),
        (
            &["enable_thinking"],
            !thinks && asked.enable_thinking == Some(true),
            "the model's template has no such switch",
        ),
    ];
    let given = |names: &[&'static str]| names.iter().map(|&name| (name, asked.has(name))).collect::<Vec<_>>();
    groups
        .into_iter()
        .filter(|(_, idle, _)| *idle)
        .filter_map(|(names, _, reason)| no_effect(&given(names), reason))
        .collect()
}

fn no_effect(settings: &[Setting], reason: &str) -> Option<String> {
    let names: Vec<&str> = settings.iter().filter(|(_, given)| *given).map(|(name, _)| *name).collect();
    let verb = if names.len() == 1 { "has" } else { "have" };
    (!names.is_empty()).then(|| format!("{} {verb} no effect, because {reason}", names.join(", ")))
}

fn sampling_settings(options: &Options) -> [Setting; 9] {
    let differs = |value: Option<f32>, neutral: f32| value.is_some_and(|value| value != neutral);
    let is_default = options.temperature == Some(1.0) && options.do_sample.is_some();
    [
        ("do_sample", options.do_sample == Some(true)),
        ("temperature", differs(options.temperature, 0.0) && !is_default),
        ("top_k", options.top_k.is_some_and(|count| count > 1)),
        ("top_p", differs(options.top_p, 1.0)),
        ("min_p", differs(options.min_p, 0.0)),
        ("typical_p", differs(options.typical_p, 1.0)),
        ("epsilon_cutoff", differs(options.epsilon_cutoff, 0.0)),
        ("eta_cutoff", differs(options.eta_cutoff, 0.0)),
        ("seed", options.seed.is_some()),
    ]
}

/// Whether cuts from a lower layer than the one that asks about sampling leave one token to sample from.
fn pointless_sampling(plan: &Plan, layers: Layers) -> Option<String> {
    let asks = |layer: &&Options| sampling_settings(layer).iter().any(|(_, given)| *given);
    let asking = [layers.request, layers.config].iter().position(asks).filter(|_| plan.samples() && plan.beams == 1)?;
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
    no_effect(
        &sampling_settings(upper[asking]),
        &format!("the inherited {cuts} only the likeliest token; set {remedy}"),
    )
}
