//! Files that a test makes for itself.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{self, Command};
use std::{env, fs, thread};

/// A temporary folder for one test.
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn new() -> Folder {
        let name = format!("ocellus-media-{}-{}", process::id(), thread::current().name().unwrap_or_default());
        let path = env::temp_dir().join(name.replace(':', "-"));
        fs::create_dir_all(&path).unwrap();
        Folder(path)
    }

    /// Runs ffmpeg in the folder, with arguments that are split at spaces, to make the file `name`.
    pub fn make(&self, name: &str, arguments: &str) -> PathBuf {
        let mut ffmpeg = Command::new("ffmpeg");
        ffmpeg.args(["-v", "error", "-y"]).args(arguments.split_whitespace()).arg(name).current_dir(&self.0);
        let output = ffmpeg.output().expect("install ffmpeg, or run the tests with `cargo xtask test`");
        assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
        self.0.join(name)
    }

    pub fn write(&self, name: impl AsRef<OsStr>, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.join(name.as_ref());
        fs::write(&path, bytes).unwrap();
        path
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// Calls `prepare`, and runs the current test again in a process of its own in that folder. Only there is the answer
/// true.
#[cfg(unix)]
pub fn is_inner(prepare: impl FnOnce(&Folder, &mut Command)) -> bool {
    const INNER: &str = "OCELLUS_TEST_INNER";
    if env::var_os(INNER).is_some() {
        return true;
    }
    let folder = Folder::new();
    let mut test = Command::new(env::current_exe().unwrap());
    test.args(["--exact", thread::current().name().unwrap()]).env(INNER, "1").current_dir(&folder.0);
    prepare(&folder, &mut test);
    let report = String::from_utf8(test.output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
    false
}
