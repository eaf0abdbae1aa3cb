//! Precedence among settings that have several spellings: the highest layer that has any spelling decides.

use crate::{Error, Options};

/// What files hold for `max_length` when nobody chose one.
pub const LIBRARY_MAX_LENGTH: usize = 20;

#[derive(Clone, Copy)]
pub struct Layers<'a> {
    pub request: &'a Options,
    pub config: &'a Options,
    pub checkpoint: &'a Options,
}

impl<'a> Layers<'a> {
    pub fn in_order(self) -> [&'a Options; 3] {
        [self.request, self.config, self.checkpoint]
    }

    /// What the user gave, one way or the other.
    pub fn asked(self) -> Options {
        self.request.over(self.config)
    }

    /// Zero if sampling is off.
    pub fn temperature(self) -> f32 {
        let samples = |layer: &Options| match (layer.do_sample, layer.temperature) {
            (_, Some(0.0)) => Some(false),
            (stated, temperature) => stated.or(temperature.map(|_| true)),
        };
        let positive = |layer: &Options| layer.temperature.filter(|&temperature| temperature > 0.0);
        match self.in_order().into_iter().find_map(samples) {
            Some(true) => self.in_order().into_iter().find_map(positive).unwrap_or(1.0),
            _ => 0.0,
        }
    }

    pub fn min_new_tokens(self, prompt: usize) -> usize {
        let least =
            |layer: &Options| layer.min_new_tokens.or(layer.min_length.map(|total| total.saturating_sub(prompt)));
        self.in_order().into_iter().find_map(least).unwrap_or(0)
    }

    /// A `max_length` that the prompt fills is an error if the user chose it, and otherwise does not count.
    pub fn max_new_tokens(self, prompt: usize, notes: &mut Vec<String>) -> Result<Option<usize>, Error> {
        for (rank, layer) in self.in_order().into_iter().enumerate() {
            let chosen = layer.max_length.filter(|&total| rank == 0 || (rank == 1 && total != LIBRARY_MAX_LENGTH));
            match (layer.max_new_tokens, layer.max_length) {
                (Some(count), _) => {
                    notes.extend(chosen.map(|_| "max_length has no effect beside max_new_tokens".into()));
                    return Ok(Some(count));
                }
                (None, Some(total)) if total > prompt => return Ok(Some(total - prompt)),
                (None, Some(total)) if chosen.is_some() => {
                    return Err(Error::invalid_option(
                        "max_length",
                        total,
                        format!("above the prompt's {prompt} tokens"),
                    ));
                }
                (None, Some(total)) => {
                    notes.push(format!("the inherited max_length of {total} is not applied, as the prompt is longer"));
                }
                (None, None) => {}
            }
        }
        Ok(None)
    }
}
