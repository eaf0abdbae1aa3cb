//! The `meta` box of a HEIF file: which pictures it holds, where their bytes lie and what is said of each.

use std::collections::HashMap;
use std::iter;

use crate::boxes::{boxes, find, number};

/// A box's name and content.
pub(super) type Property<'a> = ([u8; 4], &'a [u8]);

/// Reads a box's fields in order. Each gives `None` past the end.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    pub(super) fn bytes(&mut self, count: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(count).ok()?)
    }

    pub(super) fn number(&mut self, bytes: u64) -> Option<u64> {
        self.bytes(bytes).map(number)
    }

    /// The version and the flags that begin most boxes.
    fn version(&mut self) -> Option<(u64, u64)> {
        Some((self.number(1)?, self.number(3)?))
    }
}

/// A coded picture, a grid of them, or metadata.
#[derive(Default)]
pub(super) struct Item<'a> {
    pub(super) kind: [u8; 4],
    /// Its bytes, in pieces.
    pub(super) extents: Vec<&'a [u8]>,
    /// In the order in which they apply.
    pub(super) properties: Vec<Property<'a>>,
}

impl<'a> Item<'a> {
    pub(super) fn property(&self, wanted: &[u8; 4]) -> Option<&'a [u8]> {
        self.properties.iter().find(|(name, _)| name == wanted).map(|(_, content)| *content)
    }

    /// The width and the height, before any crop or turn. Neither is zero.
    pub(super) fn size(&self) -> Option<[usize; 2]> {
        let mut fields = Fields(self.property(b"ispe")?.get(4..)?);
        Some([fields.number(4)? as usize, fields.number(4)? as usize]).filter(|size| !size.contains(&0))
    }
}

/// One item's link to others.
struct Reference {
    kind: [u8; 4],
    from: u64,
    to: Vec<u64>,
}

/// A file's items, by their numbers.
pub(super) struct Items<'a> {
    pub(super) primary: u64,
    all: HashMap<u64, Item<'a>>,
    references: Vec<Reference>,
}

impl<'a> Items<'a> {
    pub(super) fn read(file: &'a [u8]) -> Option<Items<'a>> {
        let meta = find(file, &[b"meta"])?.get(4..)?;
        let mut fields = Fields(find(meta, &[b"pitm"])?);
        let width = id_bytes(fields.version()?.0 > 0);
        let mut items = Items { primary: fields.number(width)?, all: HashMap::new(), references: Vec::new() };
        items.read_kinds(find(meta, &[b"iinf"])?)?;
        items.read_places(find(meta, &[b"iloc"])?, [file, find(meta, &[b"idat"]).unwrap_or_default()])?;
        items.read_properties(find(meta, &[b"iprp"])?)?;
        if let Some(content) = find(meta, &[b"iref"]) {
            items.read_references(content)?;
        }
        Some(items)
    }

    pub(super) fn get(&self, id: u64) -> Option<&Item<'a>> {
        self.all.get(&id)
    }

    /// The tiles of a grid, row by row.
    pub(super) fn tiles_of(&self, id: u64) -> Option<Vec<&Item<'a>>> {
        let reference = self.references.iter().find(|it| &it.kind == b"dimg" && it.from == id)?;
        reference.to.iter().map(|&tile| self.get(tile)).collect()
    }

    /// The primary picture's transparency. Depth and gain maps are linked in the same way.
    pub(super) fn alpha(&self) -> Option<u64> {
        let names: [&[u8]; 2] = [b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha\0", b"urn:mpeg:hevc:2015:auxid:1\0"];
        let is_alpha = |id: &u64| {
            let name = self.get(*id).and_then(|item| item.property(b"auxC")?.get(4..));
            name.is_some_and(|name| names.iter().any(|known| name.starts_with(known)))
        };
        let linked = self.references.iter().filter(|it| &it.kind == b"auxl" && it.to.contains(&self.primary));
        linked.map(|it| it.from).find(is_alpha)
    }

    /// Whether the primary picture's colours have been multiplied by its transparency.
    pub(super) fn is_premultiplied(&self) -> bool {
        self.references.iter().any(|it| &it.kind == b"prem" && it.from == self.primary)
    }

    fn read_kinds(&mut self, content: &[u8]) -> Option<()> {
        let mut fields = Fields(content);
        let count_bytes = id_bytes(fields.version()?.0 > 0);
        fields.bytes(count_bytes)?;
        for (_, entry) in boxes(fields.0) {
            let mut fields = Fields(entry);
            let width = id_bytes(fields.version()?.0 > 2);
            let (id, _protection) = (fields.number(width)?, fields.bytes(2)?);
            self.all.entry(id).or_default().kind = fields.bytes(4)?.try_into().ok()?;
        }
        Some(())
    }

    /// An item lies in one of `sources`: the file, or the `idat` box.
    fn read_places(&mut self, content: &[u8], sources: [&'a [u8]; 2]) -> Option<()> {
        let mut fields = Fields(content);
        let (version, widths) = (fields.version()?.0, fields.number(2)?);
        let [offset_bytes, length_bytes, base_bytes, index_bytes] =
            [12, 8, 4, 0].map(|shift: u64| widths >> shift & 15);
        for _ in 0..fields.number(id_bytes(version > 1))? {
            let id = fields.number(id_bytes(version > 1))?;
            let method = if version > 0 { fields.number(2)? & 15 } else { 0 };
            let (source, _other_file) = (*sources.get(method as usize)?, fields.bytes(2)?);
            let (base, count) = (fields.number(base_bytes)?, fields.number(2)?);
            // Extents that take no bytes to state could be claimed by the billion.
            if count > 1 && length_bytes == 0 {
                return None;
            }
            for _ in 0..count {
                fields.bytes(if version > 0 { index_bytes } else { 0 })?;
                let mut rest = Fields(source);
                rest.bytes(base.checked_add(fields.number(offset_bytes)?)?)?;
                let extent = match fields.number(length_bytes)? {
                    0 => rest.0,
                    length => rest.bytes(length)?,
                };
                self.all.entry(id).or_default().extents.push(extent);
            }
        }
        Some(())
    }

    fn read_properties(&mut self, content: &'a [u8]) -> Option<()> {
        let properties: Vec<Property<'a>> = boxes(find(content, &[b"ipco"])?).collect();
        for (_, table) in boxes(content).filter(|(name, _)| name == b"ipma") {
            let mut fields = Fields(table);
            let (version, flags) = fields.version()?;
            // An index counts from one, and its highest bit marks the property as essential.
            let (index_bytes, mask) = if flags & 1 == 0 { (1, 0x7f) } else { (2, 0x7fff) };
            for _ in 0..fields.number(4)? {
                let item = self.all.entry(fields.number(id_bytes(version > 0))?).or_default();
                for _ in 0..fields.number(1)? {
                    if let Some(index) = (fields.number(index_bytes)? & mask).checked_sub(1) {
                        item.properties.push(*properties.get(index as usize)?);
                    }
                }
            }
        }
        Some(())
    }

    fn read_references(&mut self, content: &[u8]) -> Option<()> {
        let mut fields = Fields(content);
        let width = id_bytes(fields.version()?.0 > 0);
        for (kind, entry) in boxes(fields.0) {
            let mut fields = Fields(entry);
            let (from, count) = (fields.number(width)?, fields.number(2)?);
            let to = iter::from_fn(|| fields.number(width)).take(count as usize).collect();
            self.references.push(Reference { kind, from, to });
        }
        Some(())
    }
}

/// Later versions of a box have wider numbers.
fn id_bytes(is_wide: bool) -> u64 {
    if is_wide { 4 } else { 2 }
}
