//! `--annotate`: the picture, with what the answer found drawn on it.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use ocellus::{Answer, Image, Message, Model, Part, annotate};

use crate::failure::Failure;
use crate::terminal;

pub struct Annotation {
    path: PathBuf,
    extension: String,
    image: Image,
}

impl Annotation {
    /// Refuses what can be known before the model loads. `inputs` are the files that the `turn`'s media came from.
    pub fn plan(path: &Path, turn: &Message, inputs: &[PathBuf]) -> Result<Self, Failure> {
        let refuse = |cause: &dyn Display| Failure::Usage(format!("--annotate {}: {cause}", path.display()));
        let media: Vec<&Part> = turn.parts.iter().filter(|part| !matches!(part, Part::Text(_))).collect();
        let [Part::Image(image)] = media[..] else {
            return Err(refuse(&"it draws on one picture; give exactly one --image, and no video or audio"));
        };
        let extension = path.extension().unwrap_or_default().to_string_lossy().into_owned();
        Image::check_extension(&extension).map_err(|error| refuse(&error))?;
        if path.is_dir() {
            return Err(refuse(&"it is a folder; name a file"));
        }
        if path
            .canonicalize()
            .is_ok_and(|own| inputs.iter().any(|input| input.canonicalize().is_ok_and(|it| it == own)))
        {
            return Err(refuse(&"it would overwrite the input image; name another file"));
        }
        let annotation = Self { path: path.into(), extension, image: image.clone() };
        let draft = annotation.draft();
        std::fs::File::create_new(&draft)
            .and_then(|_| std::fs::remove_file(&draft))
            .map_err(|error| refuse(&format!("cannot write in its folder: {error}; check the path")))?;
        Ok(annotation)
    }

    pub fn check(&self, model: &Model) -> Result<(), Failure> {
        if model.gives_marks() {
            return Ok(());
        }
        Err(Failure::Usage("this model gives no boxes for --annotate to draw; use Florence-2 or Qwen2-VL".into()))
    }

    /// A file that is already there is replaced only by a whole one.
    pub fn write(&self, answer: &Answer) -> Result<(), Failure> {
        let fail = |cause: &dyn Display| Failure::Other(format!("cannot write {}: {cause}", self.path.display()));
        let bytes = annotate(&self.image, &answer.marks).encode(&self.extension).map_err(|error| fail(&error))?;
        let draft = self.draft();
        if let Err(error) = std::fs::write(&draft, bytes).and_then(|()| std::fs::rename(&draft, &self.path)) {
            let _ = std::fs::remove_file(&draft);
            return Err(fail(&error));
        }
        if answer.marks.is_empty() {
            let path = self.path.display();
            terminal::note(&format!("note: the answer has no boxes or masks, so {path} has nothing drawn on it"));
        }
        Ok(())
    }

    fn draft(&self) -> PathBuf {
        self.path.with_file_name(format!(".ocellus-{}.part", std::process::id()))
    }
}
