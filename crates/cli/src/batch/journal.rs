//! The output file, which is also the record of what has been done.
//!
//! Each row is appended in one write as it ends, so a kill can tear only the last line. Everything else that changes
//! the file writes a new one and renames it.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::record::{FILE_START, LINE_START};
use super::row::{Origin, Row};
use crate::failure::Failure;

pub struct Journal {
    path: PathBuf,
    /// Locked, for as long as it is open.
    file: File,
    /// One for each row of the input, in its order.
    slots: Vec<Slot>,
    by_key: HashMap<String, usize>,
}

struct Slot {
    line: Option<usize>,
    /// The offset and the length of its record in the file.
    record: Option<(u64, usize)>,
}

#[derive(Deserialize)]
struct Written {
    key: String,
    error: Option<IgnoredAny>,
}

impl Journal {
    /// Takes stock of an earlier run, unless that is to be discarded. Nothing in the file changes yet.
    pub fn open(path: &Path, rows: &[Row], overwrite: bool) -> Result<Self, Failure> {
        let refuse =
            |cause: &dyn Display| Failure::Other(format!("cannot use {} as the output: {cause}", path.display()));
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return Err(refuse(&"it is a folder, a pipe or a device; name a file, or leave --output out"));
        }
        let file = File::options().read(true).append(true).create(true).open(path).map_err(|error| refuse(&error))?;
        // A file system without locks is still of use.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(refuse(&"another batch is writing it; wait for that one, or name another file"));
        }
        let line = |row: &Row| if let Origin::Line(number) = row.origin { Some(number) } else { None };
        let mut journal = Self {
            path: path.canonicalize().map_err(|error| refuse(&error))?,
            file,
            slots: rows.iter().map(|row| Slot { line: line(row), record: None }).collect(),
            by_key: rows.iter().enumerate().map(|(index, row)| (row.key.clone(), index)).collect(),
        };
        if !overwrite {
            journal.take_stock().map_err(|error| refuse(&error))?;
        }
        Ok(journal)
    }

    /// Finds the answers. Failures and a torn last line are left out, so their rows are tried again.
    fn take_stock(&mut self) -> io::Result<()> {
        let refuse = |cause: String| {
            Err(io::Error::other(format!("{cause}; name another file, or start again with --overwrite")))
        };
        let (mut reader, mut line, mut offset) = (BufReader::new(&self.file), Vec::new(), 0);
        for number in 1_usize.. {
            line.clear();
            let length = reader.read_until(b'\n', &mut line)?;
            match serde_json::from_slice::<Written>(&line) {
                _ if length == 0 => break,
                Ok(Written { error: Some(_), .. }) => {}
                Ok(Written { key, .. }) => match self.by_key.get(&key) {
                    Some(&index) => self.slots[index].record = Some((offset, length)),
                    None => {
                        return refuse(format!(
                            "its line {number} answers a row that the input lacks, or with another model, prompt or setting"
                        ));
                    }
                },
                Err(_) if line.trim_ascii().is_empty() || is_torn(&line) => {}
                Err(_) => return refuse(format!("its line {number} was not written by `ocellus batch`")),
            }
            offset += length as u64;
        }
        Ok(())
    }

    pub fn has(&self, key: &str) -> bool {
        self.slots[self.by_key[key]].record.is_some()
    }

    pub fn append(&mut self, key: &str, record: &str) -> Result<(), Failure> {
        let written = self.file.seek(SeekFrom::End(0)).and_then(|offset| {
            self.file.write_all(record.as_bytes())?;
            Ok(offset)
        });
        let offset = written.map_err(|error| self.unwritable(&error))?;
        self.slots[self.by_key[key]].record = Some((offset, record.len()));
        Ok(())
    }

    /// Leaves only the known records in the file, in the order of the input.
    pub fn tidy(&mut self) -> Result<(), Failure> {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let draft = self.path.with_file_name(format!(".{name}.part"));
        self.rewrite(&draft).map_err(|error| {
            let _ = fs::remove_file(&draft);
            self.unwritable(&error)
        })
    }

    fn rewrite(&mut self, draft: &Path) -> io::Result<()> {
        let _ = fs::remove_file(draft);
        let file = File::options().read(true).write(true).create_new(true).open(draft)?;
        // Some file systems have neither.
        let _ = (file.try_lock(), file.set_permissions(self.file.metadata()?.permissions()));
        let (mut writer, mut end, mut moved) = (BufWriter::new(file), 0, Vec::new());
        for (index, slot) in self.slots.iter().enumerate() {
            let Some((offset, length)) = slot.record else { continue };
            let mut record = vec![0; length];
            self.file.seek(SeekFrom::Start(offset))?;
            self.file.read_exact(&mut record)?;
            let record = renumbered(record.trim_ascii(), slot.line);
            writer.write_all(&record)?;
            moved.push((index, (end, record.len())));
            end += record.len() as u64;
        }
        let file = writer.into_inner()?;
        file.sync_all()?;
        fs::rename(draft, &self.path)?;
        self.file = file;
        moved.into_iter().for_each(|(index, record)| self.slots[index].record = Some(record));
        Ok(())
    }

    fn unwritable(&self, error: &io::Error) -> Failure {
        let path = self.path.display();
        Failure::Other(format!("cannot write {path}: {error}; once that is mended, the same command goes on from here"))
    }
}

/// Whether a line is the start of a record. After a power cut, zeros may stand for the rest.
fn is_torn(line: &[u8]) -> bool {
    let kept = line.split(|&byte| byte == 0).next().unwrap_or_default();
    let begins = |start: &str| kept.starts_with(start.as_bytes()) || start.as_bytes().starts_with(kept);
    let is_cut = !line.ends_with(b"\n") && line[kept.len()..].iter().all(|&byte| byte == 0);
    is_cut && serde_json::from_slice::<IgnoredAny>(kept).is_err() && (begins(LINE_START) || begins(FILE_START))
}

/// The record with a line break, and with the line that its row has in the input now.
fn renumbered(record: &[u8], line: Option<usize>) -> Vec<u8> {
    let is_numbered = |start: &[u8]| {
        start.strip_prefix(LINE_START.as_bytes()).is_some_and(|number| number.iter().all(u8::is_ascii_digit))
    };
    let comma = record.iter().position(|&byte| byte == b',').filter(|&comma| is_numbered(&record[..comma]));
    match line.zip(comma) {
        Some((line, comma)) => [format!("{LINE_START}{line}").as_bytes(), &record[comma..], b"\n"].concat(),
        None => [record, b"\n"].concat(),
    }
}
