//! A temporary file for `--config` and `--json-schema`.

use std::fs;

use tempfile::{Builder, TempPath};

pub struct JsonFile(TempPath);

impl JsonFile {
    pub fn new(content: impl ToString) -> Self {
        let path = Builder::new().suffix(".json").tempfile().unwrap().into_temp_path();
        fs::write(&path, content.to_string()).unwrap();
        Self(path)
    }

    pub fn path(&self) -> &str {
        self.0.to_str().unwrap()
    }

    pub fn as_config(&self) -> [&str; 2] {
        ["--config", self.path()]
    }

    pub fn as_schema(&self) -> [&str; 2] {
        ["--json-schema", self.path()]
    }
}
