//! The rows of a folder tree: one for each image, video and recording, in the order of their names.

use std::path::Path;
use std::sync::Arc;

use ocellus::{Input, Model};
use walkdir::WalkDir;

use super::key::Keys;
use super::row::{Content, Origin, Row};
use crate::attachment::{Attachment, Location, kind_of};
use crate::failure::Failure;
use crate::terminal;

/// Links are followed. What is hidden is passed over, and what cannot be listed becomes a row that fails.
pub fn rows(folder: &Path, prompt: &str, wants: impl Fn(Input) -> bool, keys: &mut Keys) -> Result<Vec<Row>, Failure> {
    let (prompt, mut rows, mut others) = (Arc::<str>::from(prompt), Vec::new(), Vec::new());
    let name_of = |path: &Path| {
        let parts: Vec<_> = path.strip_prefix(folder).unwrap_or(path).iter().map(|it| it.to_string_lossy()).collect();
        parts.join("/")
    };
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !entry.is_hidden()) {
        let (name, size, content) = match entry {
            Ok(entry) if entry.file_type().is_dir() => continue,
            Ok(entry) => {
                let name = name_of(entry.path());
                let Some(kind) = kind_of(entry.path()).filter(|&kind| wants(kind) && entry.file_type().is_file())
                else {
                    others.push(name);
                    continue;
                };
                let size = entry.metadata().map_or(0, |metadata| metadata.len());
                let attachment = Attachment { kind, location: Location::File(entry.into_path()) };
                (name, size, Content::Media(attachment, prompt.clone()))
            }
            Err(error) => (name_of(error.path().unwrap_or(folder)), 0, Content::Unreadable(error.to_string())),
        };
        rows.push(Row { key: keys.next(format!("{size} {name}").as_bytes()), origin: Origin::File(name), content });
    }
    if !rows.iter().any(|row| matches!(row.content, Content::Media(..))) {
        return Err(Failure::Other(format!(
            "{} has no readable image, video or recording; they are told by their extensions, such as .jpg",
            folder.display()
        )));
    }
    match &others[..] {
        [] => {}
        [only] => terminal::note(&format!("note: passing over {only}, by its extension")),
        [first, rest @ ..] => {
            terminal::note(&format!("note: passing over {first} and {} more, by their extensions", rest.len()));
        }
    }
    Ok(rows)
}

/// Refuses a model that takes none of the files, before each is decoded in vain.
pub fn check(rows: &[Row], model: &Model) -> Result<(), Failure> {
    let kinds = || {
        rows.iter().filter_map(|row| if let Content::Media(file, _) = &row.content { Some(file.kind) } else { None })
    };
    match kinds().next() {
        Some(kind) if !kinds().any(|kind| model.takes(kind)) => {
            Err(Failure::Usage(format!("{} takes no {kind} input; name another --model", model.name())))
        }
        _ => Ok(()),
    }
}
