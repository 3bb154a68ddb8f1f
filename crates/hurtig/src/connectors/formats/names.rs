//! Names as they are written in a file, and the fields and variants that they mean.

/// Which columns are read, and as which fields.
#[derive(Default)]
pub(crate) struct Pairs<'a> {
    /// In the order of the columns.
    pub(crate) columns: Vec<(usize, &'a str)>,
    /// A field, and the indices of two columns that are equally like it.
    pub(crate) clash: Option<(&'a str, usize, usize)>,
}

impl<'a> Pairs<'a> {
    /// Gives each field the column whose name is closest to its own.
    pub(crate) fn of(fields: &[&'a str], names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let closest = |column, name: &str| {
            let (distance, field) =
                fields.iter().filter_map(|own| Some((distance(own, name)?, *own))).min()?;
            Some((distance, column, field))
        };
        let names = names.into_iter().enumerate();
        let mut matches: Vec<_> =
            names.filter_map(|(column, name)| closest(column, name.as_ref())).collect();
        matches.sort_unstable();
        let mut pairs = Self::default();
        for &(distance, column, field) in &matches {
            match matches.iter().find(|other| other.2 == field) {
                Some(&(_, first, _)) if first == column => pairs.columns.push((column, field)),
                Some(&(least, first, _)) if least == distance => {
                    pairs.clash = Some((field, first, column));
                }
                _ => {}
            }
        }
        pairs.columns.sort_unstable();
        pairs
    }
}

/// How far a name as it is written is from a field's: not at all, by case, or by punctuation too.
fn distance(field: &str, written: &str) -> Option<u8> {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        text.chars().filter(|own| own.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    let is_similar = letters(field).next().is_some() && letters(field).eq(letters(written));
    match (field == written, is_similar) {
        (true, _) => Some(0),
        (false, true) => Some(if field.to_lowercase() == written.to_lowercase() { 1 } else { 2 }),
        (false, false) => None,
    }
}

/// The variant with this name, or else the only one that differs from it by no more than case,
/// spaces and underscores.
#[inline]
pub(crate) fn variant_like<S: AsRef<str>>(variants: &[S], text: &str) -> Option<usize> {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        text.chars().filter(|own| !matches!(own, ' ' | '_')).flat_map(char::to_lowercase)
    }
    variants.iter().position(|own| own.as_ref() == text).or_else(|| {
        let mut similar =
            (0..variants.len()).filter(|&at| letters(variants[at].as_ref()).eq(letters(text)));
        similar.next().filter(|_| similar.next().is_none())
    })
}
