//! Where seeds and finds come from. A find is a file with a parser's name on its first line, and then the input.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::{LONGEST_INPUT, Parser};

/// The checkout. Clones can share a test binary, so the path at compile time may be another's.
pub fn root() -> PathBuf {
    let here = env::current_dir().unwrap();
    here.ancestors().find(|folder| folder.join("fuzz/seeds").is_dir()).expect("tests run in the checkout").into()
}

/// The contents of the small files in and below a `folder` of the checkout, in the order of their names.
pub fn files(folder: &str) -> Vec<Vec<u8>> {
    let contents = paths_below(&root().join(folder)).into_iter().map(|path| fs::read(path).unwrap());
    let small: Vec<_> = contents.filter(|bytes| bytes.len() <= LONGEST_INPUT).collect();
    assert!(!small.is_empty(), "{folder} has no seeds");
    small
}

/// Seeds that are written in the test.
pub fn texts(texts: &[impl ToString]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.to_string().into_bytes()).collect()
}

/// `text` with a byte-order mark, in UTF-8 and in both orders of UTF-16.
pub fn saved_forms(text: &str) -> [Vec<u8>; 3] {
    let marked = format!("\u{feff}{text}");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    [marked.as_bytes().to_vec(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
}

pub(crate) fn finds_folder(target: &str) -> PathBuf {
    root().join("fuzz/finds").join(target)
}

pub(crate) fn paths_below(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.into_iter().flat_map(|path| if path.is_dir() { paths_below(&path) } else { vec![path] }).collect()
}

pub(crate) fn addressed(parser: &Parser, input: &[u8]) -> Vec<u8> {
    [parser.name.as_bytes(), b"\n", input].concat()
}

/// The index of the parser that a find names, and its input.
pub(crate) fn addressee<'a>(parsers: &[Parser], find: &'a [u8]) -> Option<(usize, &'a [u8])> {
    let input = |parser: &Parser| find.strip_prefix(parser.name.as_bytes())?.strip_prefix(b"\n");
    parsers.iter().enumerate().find_map(|(index, parser)| Some((index, input(parser)?)))
}
