//! Finding the name that a misspelt one stands for.

/// More edits than this lead to another word.
const MAX_EDITS: usize = 2;

/// The candidate that `name` most likely misspells, if any is close. Letter case, `_` and `-` do not count.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let bare = |name: &str| name.to_ascii_lowercase().replace(['_', '-'], "");
    let name = bare(name);
    let close = |candidate: &'a str| {
        let right = bare(candidate);
        let allowed = MAX_EDITS.min(name.len().max(right.len()) / 3);
        let edits = (name.len().abs_diff(right.len()) <= allowed).then(|| strsim::osa_distance(&name, &right))?;
        (edits <= allowed).then_some((edits, candidate))
    };
    candidates.into_iter().filter_map(close).min_by_key(|(edits, _)| *edits).map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_close_name_is_offered() {
        let nearest = |name: &str| super::nearest(name, ["n", "top_k", "top_p", "temperature", "max_new_tokens"]);
        for (name, right) in [("temprature", "temperature"), ("tpo_p", "top_p"), ("maxNewTokens", "max_new_tokens")] {
            assert_eq!(nearest(name), Some(right));
        }
        for name in ["", "x", "topic_id", "split", "温度"] {
            assert_eq!(nearest(name), None, "{name}");
        }
    }
}
