//! Finds how deep a schema is and how large a page, before the library parses them.
//!
//! The library has no limit on either, and running out of stack or memory cannot be caught. Footers
//! and the headers of pages are in Thrift's compact protocol.

const SCHEMA_FIELD: i64 = 2;
const CHILDREN_FIELD: i64 = 5;

const PAGE_BYTES_FIELD: i64 = 2;
const STORED_BYTES_FIELD: i64 = 3;
const DATA_FIELD: i64 = 5;
const DICTIONARY_FIELD: i64 = 7;
const DATA_V2_FIELD: i64 = 8;
const VALUES_FIELD: i64 = 1;

const I32: u8 = 5;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

/// Thrift's own structs are nested far less in any footer.
const MAX_STRUCTS: usize = 32;

/// `None` if the footer is damaged. It lists the schema's nodes depth first.
pub(super) fn schema_depth(footer: &[u8]) -> Option<usize> {
    let mut deepest = 0;
    Reader(footer).fields(|reader, id, kind| {
        if id != SCHEMA_FIELD {
            return reader.skip(kind, MAX_STRUCTS);
        }
        let (count, _) = reader.list().filter(|&(_, item)| (kind, item) == (LIST, STRUCT))?;
        // How many children each node on the current path has yet to come.
        let mut open = Vec::<u64>::new();
        for left in (0..count).rev() {
            while open.pop_if(|children| *children == 0).is_some() {}
            open.last_mut().into_iter().for_each(|children| *children -= 1);
            deepest = deepest.max(open.len());
            reader.fields(|reader, id, kind| match id {
                CHILDREN_FIELD => {
                    let children = u64::try_from(reader.signed()?).ok();
                    open.push(children.filter(|own| kind == I32 && *own <= left)?);
                    Some(())
                }
                _ => reader.skip(kind, MAX_STRUCTS),
            })?;
        }
        Some(())
    })?;
    Some(deepest)
}

#[derive(Default)]
pub(super) struct PageSize {
    /// Compressed or not, whichever is more.
    pub(super) bytes: i64,
    pub(super) values: i64,
    pub(super) is_dictionary: bool,
}

impl PageSize {
    /// Writers put all of it within this many of a header's bytes.
    pub(super) const HEADER_BYTES: u64 = 64;

    /// What the start of a header says. Damage is left for the library to find.
    pub(super) fn of(header: &[u8]) -> Self {
        let mut size = Self::default();
        Reader(header).fields(|reader, id, kind| match id {
            PAGE_BYTES_FIELD | STORED_BYTES_FIELD => {
                reader.signed().map(|bytes| size.bytes = size.bytes.max(bytes))
            }
            DATA_FIELD | DICTIONARY_FIELD | DATA_V2_FIELD => {
                size.is_dictionary = id == DICTIONARY_FIELD;
                reader.fields(|reader, id, kind| match id {
                    VALUES_FIELD => reader.signed().map(|values| size.values = values),
                    _ => reader.skip(kind, MAX_STRUCTS),
                })
            }
            _ => reader.skip(kind, MAX_STRUCTS),
        });
        size
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn unsigned(&mut self) -> Option<u64> {
        let length = self.0.iter().take(10).position(|byte| *byte < 0x80)? + 1;
        let bytes = self.0.split_off(..length)?.iter().rev();
        Some(bytes.fold(0, |number, byte| number << 7 | u64::from(byte & 0x7F)))
    }

    fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn skip_bytes(&mut self, count: u64) -> Option<()> {
        self.0.split_off(..usize::try_from(count).ok()?).map(drop)
    }

    /// The number of items, and their kind.
    fn list(&mut self) -> Option<(u64, u8)> {
        let head = self.byte()?;
        Some((if head >> 4 == 15 { self.unsigned()? } else { (head >> 4).into() }, head & 15))
    }

    /// Has `read` take the value of each field of a struct, given its id and its kind.
    fn fields(&mut self, mut read: impl FnMut(&mut Self, i64, u8) -> Option<()>) -> Option<()> {
        let mut id = 0;
        while let head @ 1.. = self.byte()? {
            id = if head >> 4 == 0 {
                (self.signed()? as i16).into()
            } else {
                id + i64::from(head >> 4)
            };
            read(self, id, head & 15)?;
        }
        Some(())
    }

    fn skip(&mut self, kind: u8, depth_left: usize) -> Option<()> {
        match kind {
            // A boolean field has its value in its kind.
            1 | 2 => Some(()),
            3 => self.skip_bytes(1),
            4..=6 => self.unsigned().map(drop),
            7 => self.skip_bytes(8),
            8 => self.unsigned().and_then(|length| self.skip_bytes(length)),
            LIST => match self.list()? {
                (count, 1 | 2) => self.skip_bytes(count),
                (count, item) => {
                    (0..count).try_for_each(|_| self.skip(item, depth_left.checked_sub(1)?))
                }
            },
            STRUCT => self.fields(|own, _, kind| own.skip(kind, depth_left.checked_sub(1)?)),
            _ => None,
        }
    }
}
