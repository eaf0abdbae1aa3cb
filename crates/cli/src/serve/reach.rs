//! What a request may make the server read. By default that is only the request itself.

use std::path::{self, Component, Path, PathBuf};

use clap::Args;

use crate::attachment::Location;
use crate::failure::Failure;
use crate::problem::Problem;

#[derive(Args)]
#[command(next_help_heading = "Access")]
pub struct Reach {
    /// Fetch the http and https URLs that requests name. Clients can then reach whatever this machine can
    #[arg(long)]
    allow_urls: bool,
    /// Read the files that requests name, if they are in this folder
    #[arg(long, value_name = "FOLDER")]
    allow_files: Option<PathBuf>,
}

impl Reach {
    pub fn checked(mut self) -> Result<Self, Failure> {
        if let Some(folder) = &mut self.allow_files {
            let found = path::absolute(&*folder).ok().filter(|folder| folder.is_dir());
            *folder =
                found.ok_or_else(|| Failure::Usage(format!("--allow-files {} is no folder", folder.display())))?;
        }
        Ok(self)
    }

    /// Refuses what may not be read, and resolves a path.
    pub fn permit(&self, location: &mut Location) -> Result<(), Problem> {
        let refuse = |code, cause: &str| {
            Err(Problem::new(code, format!("{cause}; send the media as a base64 data URL")).at("messages"))
        };
        match (&*location, &self.allow_files) {
            (Location::Base64(_), _) => {}
            (Location::Url(_), _) if self.allow_urls => {}
            (Location::Url(_), _) => {
                return refuse("url_not_allowed", "this server fetches no URL unless it is started with --allow-urls");
            }
            (Location::File(path), Some(folder)) => match file_within(folder, path) {
                Some(path) => *location = Location::File(path),
                // One message, so that it does not tell which files exist elsewhere.
                None => return refuse("file_not_allowed", "that is not a file in the folder of --allow-files"),
            },
            _ => {
                return refuse("file_not_allowed", "this server reads no file unless it is started with --allow-files");
            }
        }
        Ok(())
    }
}

/// The path must lie in the folder as it is written, before the disk is asked, and again with its links resolved.
fn file_within(folder: &Path, path: &Path) -> Option<PathBuf> {
    let (real, named) = (folder.canonicalize().ok()?, folder.join(path));
    let rest = named.strip_prefix(folder).or_else(|_| named.strip_prefix(&real)).ok()?;
    if rest.components().any(|part| part == Component::ParentDir) {
        return None;
    }
    named.canonicalize().ok().filter(|file| file.starts_with(&real) && file.is_file())
}
