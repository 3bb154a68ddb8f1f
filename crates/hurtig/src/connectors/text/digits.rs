//! Reads plain integers eight digits at a time, with no branch on their length to mispredict.

use std::{any::Any, ops::Range};

const WORD: usize = 8;
const EACH_BYTE: u64 = u64::MAX / 0xFF;

/// What `parse` gives, if `T` is a usual integer and the span has only digits, and up to sixteen.
#[inline(always)]
pub(super) fn integer<T: 'static>(line: &[u8], span: Range<usize>) -> Option<T> {
    let mut found = None::<T>;
    macro_rules! try_types {
        ($($type:ty)*) => {$(
            if let Some(found) = (&mut found as &mut dyn Any).downcast_mut::<Option<$type>>() {
                *found = digits(line, span.clone())?.try_into().ok();
            }
        )*};
    }
    try_types!(i32 u32 i64 u64 usize);
    found
}

#[inline(always)]
fn digits(line: &[u8], Range { start, end }: Range<usize>) -> Option<u64> {
    if end - start <= WORD {
        return word(line, start, end - start);
    }
    Some(word(line, start, end - start - WORD)? * 100_000_000 + word(line, end - WORD, WORD)?)
}

#[inline(always)]
fn word(line: &[u8], start: usize, len: usize) -> Option<u64> {
    if !(1..=WORD).contains(&len) {
        return None;
    }
    let at = start.min(line.len().checked_sub(WORD)?);
    let bytes = u64::from_le_bytes(*line[at..].first_chunk()?) ^ (EACH_BYTE * u64::from(b'0'));
    // The first digit is in the lowest byte, so this pads the number with leading zeros.
    let digits = (bytes >> (8 * (start - at))) << (8 * (WORD - len));
    if (digits | digits.wrapping_add(EACH_BYTE * 6)) & (EACH_BYTE * 0xF0) != 0 {
        return None;
    }
    // Each step joins neighbours: into numbers of two digits, of four, and of eight.
    let twos = (digits.wrapping_mul((10 << 8) + 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (twos.wrapping_mul((100 << 16) + 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    Some(fours.wrapping_mul((10_000 << 32) + 1) >> 32)
}

#[cfg(test)]
mod tests {
    use std::{fmt::Debug, str::FromStr};

    use super::*;

    fn check<T: FromStr + PartialEq + Debug + 'static>(line: &[u8], span: Range<usize>) {
        let text = &line[span.clone()];
        let is_plain = text.len() <= 16 && line.len() >= 8 && text.iter().all(u8::is_ascii_digit);
        let parsed =
            str::from_utf8(text).ok().filter(|_| is_plain).and_then(|own| own.parse().ok());
        assert_eq!(integer::<T>(line, span.clone()), parsed, "{line:?} {span:?}");
    }

    #[test]
    fn any_span_with_any_byte_in_it_is_read_as_the_standard_library_does_or_left_to_it() {
        let digits = b"42949672960799999999";
        for (len, odd) in [7, 8, 20].into_iter().flat_map(|len| (0..len).map(move |at| (len, at))) {
            for byte in [0, b'+', b'-', b'/', b'0', b'5', b':', b'?', b'a', 0xB0, 0xCA, 0xFF] {
                let mut line = digits[..len].to_vec();
                line[odd] = byte;
                for span in (0..=len).flat_map(|start| (start..=len).map(move |end| start..end)) {
                    check::<u64>(&line, span.clone());
                    check::<u32>(&line, span.clone());
                    check::<i32>(&line, span);
                }
            }
        }
        assert_eq!(integer::<f64>(digits, 0..2), None);
    }
}
