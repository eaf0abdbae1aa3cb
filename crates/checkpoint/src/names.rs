//! Rules for the names that become paths and URLs.

/// Whether `model` has the form of a hub id: `owner/name` or `owner/name@revision`.
///
/// A relative path of two parts has that form too, so look for a folder first.
pub fn is_hub_id(model: &str) -> bool {
    let (id, revision) = split_revision(model);
    is_repository(id) && revision.is_none_or(is_relative_path)
}

/// Splits `owner/name@revision` at the `@`.
pub fn split_revision(model: &str) -> (&str, Option<&str>) {
    model.split_once('@').map_or((model, None), |(id, revision)| (id, Some(revision)))
}

/// Whether `id` is `owner/name` by the hub's rules, which keep `--` free to join the two in a folder name.
pub(crate) fn is_repository(id: &str) -> bool {
    id.split_once('/').is_some_and(|(owner, name)| is_id_part(owner) && is_id_part(name))
}

/// Whether `part` can be an owner or a name.
pub(crate) fn is_id_part(part: &str) -> bool {
    (1..=96).contains(&part.len())
        && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && !part.starts_with(['-', '.'])
        && !part.ends_with(['-', '.'])
        && !part.contains("--")
        && !part.contains("..")
}

/// Whether `name`, joined to a folder, stays inside it on every operating system.
pub(crate) fn is_relative_path(name: &str) -> bool {
    // Windows drops trailing dots and spaces, so `.. ` is as dangerous as `..`.
    name.len() <= 1024
        && !name.contains(|c: char| c.is_control() || c == '\\' || c == ':')
        && name.split('/').all(|part| !part.trim_end_matches(['.', ' ']).is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hub_ids_are_told_from_paths_and_urls() {
        for id in ["HuggingFaceTB/SmolVLM-256M-Instruct", "a/b_1.5", "a/b@v1.0", "a/b@refs/pr/1"] {
            assert!(is_hub_id(id), "{id}");
        }
        for id in ["", "gpt2", "./a", "../a", "/a", "a/", "~/a", "a/b/c", "C:\\a", "http://a/b", "a/b@", "a/b@../c"] {
            assert!(!is_hub_id(id), "{id}");
        }
    }

    #[test]
    fn relative_paths_stay_inside() {
        for name in ["config.json", "sub/model-1.safetensors", ".gitattributes", "a b.é"] {
            assert!(is_relative_path(name), "{name}");
        }
        for name in ["", "..", "../a", "a/../../b", "/etc/a", "a//b", "..\\a", "C:a", ".. /a", "a\nb", "a\0"] {
            assert!(!is_relative_path(name), "{name:?}");
        }
    }
}
