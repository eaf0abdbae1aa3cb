//! Writing a quantised checkpoint.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_lite::future::yield_now;
use ocellus_checkpoint::{Checkpoint, Source};
use ocellus_models::{Family, Input, Quantized};

use crate::load::NOTHING_TO_QUANTIZE;
use crate::plan::Defaults;
use crate::survey::Subject;
use crate::text::{ChatTemplate, Tokenizer};
use crate::{Error, LoadProgress, Loader, other_formats};

/// The files beside the weights that a runtime or a licence may need.
const COMPANIONS: &str = "config.json generation_config.json tokenizer.json tokenizer_config.json special_tokens_map.json \
    added_tokens.json vocab.json merges.txt tokenizer.model chat_template.jinja chat_template.json \
    preprocessor_config.json processor_config.json video_preprocessor_config.json \
    vision-lora/adapter_config.json vision-lora/adapter_model.safetensors \
    speech-lora/adapter_config.json speech-lora/adapter_model.safetensors LICENSE LICENSE.txt LICENSE.md NOTICE NOTICE.md";

const SLICE_BYTES: u64 = 16 << 20;

impl Loader {
    /// Writes a model, at this loader's precisions, as a checkpoint in MLX's format. `out` is a new or an empty folder, and
    /// gets all of it or nothing, also if the future is dropped. Returns the bytes of the weights.
    pub async fn write_quantized(&self, model: &str, out: &Path) -> Result<u64, Error> {
        Error::check_option(
            "quantize",
            Some(self.quantization.language),
            |_| !self.quantization.is_none(),
            "q8 or q4",
        )?;
        if self.adapter.is_some() {
            return Err(Error::InvalidRequest(
                "an adapter is not written into a checkpoint; apply it when loading".into(),
            ));
        }
        // Nothing is left behind if the program ends during a download.
        drop(Draft::begin(out)?);
        let checkpoint = Arc::new(Checkpoint::new(self.open(model, self.revision.as_deref())?));
        let work = async {
            let config = checkpoint.required_json("config.json").await?;
            let tokenizer_config = checkpoint.json("tokenizer_config.json").await?.unwrap_or_default();
            // What could not be loaded is not written.
            let family = Family::of(&config)?;
            let tokenizer = Tokenizer::read(&checkpoint, &tokenizer_config, family).await?;
            ChatTemplate::read(&checkpoint, &tokenizer_config).await?;
            Defaults::read(&checkpoint, &config, family, &tokenizer).await?;
            let whole = Subject { inputs: Input::ALL, ..self.subject(&checkpoint, &config, None) };
            let source = whole.quantized(self.quantization).await?;
            if !source.changes_anything() {
                self.report(LoadProgress::Note(NOTHING_TO_QUANTIZE));
            }
            let progress = |done, total| self.report(LoadProgress::Weights { done, total });
            Draft::begin(out)?.write(&source, progress).await
        };
        other_formats::explained(&checkpoint, work.await).await
    }
}

/// A folder that takes its name once it is whole, and is otherwise removed.
struct Draft {
    out: PathBuf,
    folder: PathBuf,
}

impl Draft {
    /// Refuses a place that is taken or cannot be written.
    fn begin(out: &Path) -> Result<Self, Error> {
        let fail = |cause: String| Error::Write { path: out.into(), cause };
        let is_empty_folder = fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_none());
        if out.symlink_metadata().is_ok() && !is_empty_folder {
            return Err(fail("it already exists and is not an empty folder; name a new one".into()));
        }
        let out = if is_empty_folder { out.canonicalize() } else { std::path::absolute(out) };
        let out = out.map_err(|error| fail(format!("{error}; check the path")))?;
        if is_empty_folder && !can_be_replaced(&out) {
            return Err(fail("it is the working folder or a mount point; name a new folder inside it".into()));
        }
        let folder =
            out.with_file_name(format!(".ocellus-{:016x}.part", getrandom::u64().unwrap_or(std::process::id().into())));
        fs::create_dir(&folder).map_err(|error| fail(format!("{error}; check the folder that it is to be in")))?;
        Ok(Self { out, folder })
    }

    /// Returns the bytes of the weights. `progress` is told how many are done, and of how many.
    async fn write(self, source: &Quantized, progress: impl Fn(u64, u64)) -> Result<u64, Error> {
        for file in COMPANIONS.split(' ') {
            if let Some(size) = source.size(file).await? {
                let slices = (0..size)
                    .step_by(SLICE_BYTES as usize)
                    .map(|start| (start, SLICE_BYTES.min(size - start) as usize));
                self.copy(source, file, slices.collect(), |_, _| {}).await?;
            }
        }
        let bytes = self.copy(source, Quantized::WEIGHTS, source.slices(), progress).await?;
        // Only on Unix does a folder replace an empty one. This fails if it has been filled meanwhile, and then so does that.
        let _ = fs::remove_dir(&self.out);
        fs::rename(&self.folder, &self.out).map_err(|error| self.failure(error))?;
        Ok(bytes)
    }

    async fn copy(
        &self,
        source: &Quantized,
        name: &str,
        slices: Vec<(u64, usize)>,
        progress: impl Fn(u64, u64),
    ) -> Result<u64, Error> {
        let (path, total, mut done) = (self.folder.join(name), slices.iter().map(|slice| slice.1 as u64).sum(), 0);
        let created = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(&path));
        let mut file = created.map_err(|error| self.failure(error))?;
        for (offset, length) in slices {
            let bytes = source.read(name, offset, length).await?;
            file.seek(SeekFrom::Start(offset))
                .and_then(|_| file.write_all(&bytes))
                .map_err(|error| self.failure(error))?;
            done += length as u64;
            progress(done, total);
            yield_now().await;
        }
        file.sync_all().map_err(|error| self.failure(error))?;
        Ok(total)
    }

    fn failure(&self, error: io::Error) -> Error {
        Error::Write { path: self.out.clone(), cause: format!("{error}; check the path and the free space") }
    }
}

/// Whether a folder beside this one can take its place, with no shell left in a folder that is gone.
fn can_be_replaced(folder: &Path) -> bool {
    #[cfg(unix)]
    {
        let device = |path: &Path| Some(std::os::unix::fs::MetadataExt::dev(&path.metadata().ok()?));
        if device(folder) != folder.parent().and_then(device) {
            return false;
        }
    }
    !Path::new(".").canonicalize().is_ok_and(|working| working == folder)
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}
