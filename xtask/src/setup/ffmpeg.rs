//! ffmpeg and ffprobe, which make and read the tests' videos.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};

use super::conda::Environment;
use super::debian;
use crate::paths::{self, Paths};
use crate::process::{Run, prepended, which};

const PROGRAMS: [&str; 2] = ["ffmpeg", "ffprobe"];

/// The tests write their videos with these.
const ENCODERS: [&str; 3] = ["libx264", "libx265", "libvpx-vp9"];

const CONDA_FFMPEG: Environment =
    Environment { name: "ffmpeg", packages: &["ffmpeg[version='>=5.1',build='gpl*']"], proof: "bin/ffprobe" };

/// Debian keeps these libraries in folders of their own, and links them into the usual one only on installation.
const DEBIAN_LIBRARIES: &str = r#"for folder in "$prefix"/usr/lib/*-linux-*/{blas,lapack}; do
  LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$folder
done"#;

/// A recent enough ffmpeg, with ffprobe.
pub struct Ffmpeg {
    program: PathBuf,
    /// What to add to `PATH`, unless the programs are on it.
    folder: Option<PathBuf>,
}

impl Ffmpeg {
    /// Takes the one on `PATH`, or conda-forge's, or Debian's.
    pub fn get(paths: &Paths) -> Result<Self> {
        if let Some(program) = which("ffmpeg").filter(|program| which("ffprobe").is_some() && check(program).is_ok()) {
            return Ok(Self { program, folder: None });
        }
        Self::install(paths).context("install ffmpeg 5.1 or later, with ffprobe, libx264, libx265 and libvpx")
    }

    fn install(paths: &Paths) -> Result<Self> {
        let programs = if let Some(folder) = CONDA_FFMPEG.get(paths)? {
            PROGRAMS.map(|name| folder.join("bin").join(name)).to_vec()
        } else {
            ensure!(debian::is_present(), "there is neither micromamba nor apt");
            let prefix = debian::provide(paths, "ffmpeg", &["ffmpeg"])?;
            let program = |name| debian::program(&prefix, name, &format!("usr/bin/{name}"), DEBIAN_LIBRARIES);
            PROGRAMS.into_iter().map(program).collect::<Result<_>>()?
        };
        // The two get a folder to themselves, since their neighbours would hide the system's programs.
        let folder = paths.tools.join("ffmpeg-bin");
        paths::make_once(&folder, &format!("{programs:?}"), || {
            PROGRAMS.iter().zip(&programs).try_for_each(|(name, program)| {
                Command::new("ln").arg("-s").arg(program).arg(folder.join(name)).read().map(drop)
            })
        })?;
        check(&folder.join("ffmpeg"))?;
        Ok(Self { program: fs::read_link(folder.join("ffmpeg"))?, folder: Some(folder) })
    }

    /// The value of `PATH` under which both programs are found by name.
    pub fn search_path(&self) -> Result<OsString> {
        prepended("PATH", self.folder.clone())
    }
}

impl fmt::Display for Ffmpeg {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.program.display())?;
        self.folder.iter().try_for_each(|folder| write!(f, "\n{:13}PATH={}:$PATH", "", folder.display()))
    }
}

fn check(ffmpeg: &Path) -> Result<()> {
    let options = Command::new(ffmpeg).args(["-h", "long"]).read()?;
    ensure!(options.contains("-fps_mode"), "{} is older than 5.1", ffmpeg.display());
    let encoders = Command::new(ffmpeg).arg("-encoders").read()?;
    ENCODERS.into_iter().try_for_each(|name| {
        ensure!(encoders.contains(name), "{} lacks {name}", ffmpeg.display());
        Ok(())
    })
}
