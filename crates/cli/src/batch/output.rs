//! Where the records go. They come as their rows end, and are left in the order of the input.

use std::collections::BTreeMap;

use super::journal::Journal;
use super::row::Row;
use crate::failure::Failure;
use crate::terminal;

pub enum Output {
    File(Journal),
    /// The place of the next record to print, and the later ones that wait for it.
    Stdout(usize, BTreeMap<usize, String>),
}

impl Output {
    pub fn stdout() -> Self {
        Self::Stdout(0, BTreeMap::new())
    }

    /// Whether an earlier run answered the row.
    pub fn has(&self, row: &Row) -> bool {
        matches!(self, Self::File(journal) if journal.has(&row.key))
    }

    /// Drops what is to be answered again.
    pub fn begin(&mut self) -> Result<(), Failure> {
        if let Self::File(journal) = self { journal.tidy() } else { Ok(()) }
    }

    /// `place` counts the rows of this run.
    pub fn write(&mut self, place: usize, key: &str, record: String) -> Result<(), Failure> {
        match self {
            Self::File(journal) => journal.append(key, &record),
            Self::Stdout(next, waiting) => {
                waiting.insert(place, record);
                while let Some(record) = waiting.remove(next) {
                    terminal::print_json_line(&record)?;
                    *next += 1;
                }
                Ok(())
            }
        }
    }

    pub fn close(self) -> Result<(), Failure> {
        match self {
            Self::File(mut journal) => journal.tidy(),
            Self::Stdout(_, waiting) => {
                Ok(waiting.values().try_for_each(|record| terminal::print_json_line(record))?)
            }
        }
    }
}
