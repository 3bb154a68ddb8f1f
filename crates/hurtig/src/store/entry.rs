//! A key with its value, and how that is laid out in bytes.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry<'a> {
    pub(crate) hash: u32,
    pub(crate) key: &'a [u8],
    /// `None` says that the key has been removed.
    pub(crate) value: Option<&'a [u8]>,
}

impl<'a> Entry<'a> {
    #[inline]
    pub(super) fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.hash.to_le_bytes());
        write_length(self.key.len(), out);
        write_length(self.value.map_or(0, |value| value.len() + 1), out);
        out.extend_from_slice(self.key);
        out.extend_from_slice(self.value.unwrap_or_default());
    }

    /// Takes an entry from the start of `bytes`, unless they hold none.
    #[inline]
    pub(super) fn read(bytes: &mut &'a [u8]) -> Option<Self> {
        let (hash, mut rest) = bytes.split_first_chunk()?;
        let (key, value) = (read_length(&mut rest)?, read_length(&mut rest)?);
        let key = rest.split_off(..key)?;
        let value = match value.checked_sub(1) {
            Some(length) => Some(rest.split_off(..length)?),
            None => None,
        };
        *bytes = rest;
        Some(Self { hash: u32::from_le_bytes(*hash), key, value })
    }
}

/// LEB128: seven bits in each byte, the lowest first.
#[inline]
fn write_length(mut length: usize, out: &mut Vec<u8>) {
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}

#[inline]
fn read_length(bytes: &mut &[u8]) -> Option<usize> {
    let mut length = 0;
    for shift in (0..usize::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        length |= usize::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(length);
        }
    }
    None
}
