//! Finds llama.cpp's fastest settings for each figure, and keeps them for as long as the device and the build stay.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::peer::{Peer, SETTINGS, Settings};
use crate::bench::comparison::Figure;
use crate::paths;

/// A folder with a file of settings for each figure that has been ranked.
pub struct Ranking<'a> {
    folder: PathBuf,
    peer: &'a Peer<'a>,
}

impl<'a> Ranking<'a> {
    /// Empties `folder` if it was filled for another device or build.
    pub fn open(folder: PathBuf, peer: &'a Peer) -> Result<Self> {
        paths::make_once(&folder, &peer.identity()?, || Ok(()))?;
        eprintln!("llama.cpp's fastest settings are kept in {}; remove it to rank them again", folder.display());
        Ok(Self { folder, peer })
    }

    /// The settings that were kept, or else the best of one try of each. One that the driver cannot run is left out.
    pub fn fastest(&self, figure: Figure) -> Result<Settings> {
        let file = self.folder.join(figure.name().replace(|letter: char| !letter.is_alphanumeric(), "-"));
        if let Some(kept) = fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
            return Ok(kept);
        }
        let measured = SETTINGS.into_iter().filter_map(|settings| {
            let outcome = self.peer.probe(figure, settings);
            let shown = outcome.as_ref().map_or_else(|error| format!("{error:#}"), |&value| figure.cell(value));
            eprintln!("{}: probing llama.cpp with {settings}: {shown}", figure.name());
            Some((settings, outcome.ok()?))
        });
        let (settings, _) = figure.fastest(measured)?;
        fs::write(file, serde_json::to_vec(&settings)?)?;
        Ok(settings)
    }
}
