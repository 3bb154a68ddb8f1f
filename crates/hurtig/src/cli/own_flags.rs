//! The flags that a job adds to the standard ones. The processes of a cluster compare them, since
//! they may decide what its functions do.

use std::ffi::OsString;

use clap::{Args, Command};

use super::JobArgs;

/// Each flag with the values that follow it, in a fixed order.
pub(super) fn own_flags(words: impl Iterator<Item = OsString>) -> Vec<Vec<String>> {
    let standard = JobArgs::augment_args(Command::new("job"));
    let find = |word: &str| {
        standard.get_arguments().find_map(|flag| {
            let long = flag.get_long().and_then(|name| word.strip_prefix("--")?.strip_prefix(name));
            let short =
                flag.get_short().and_then(|name| word.strip_prefix('-')?.strip_prefix(name));
            let rest = long.filter(|rest| rest.is_empty() || rest.starts_with('=')).or(short)?;
            Some(rest.is_empty() && flag.get_action().takes_values())
        })
    };
    let mut words = words.map(|word| word.to_string_lossy().into_owned()).peekable();
    let (mut flags, mut takes_values) = (Vec::<Vec<String>>::new(), false);
    while let Some(word) = words.next() {
        match (find(&word), flags.last_mut()) {
            (Some(has_value), _) => {
                // Some may go without their value.
                words.next_if(|next| has_value && !next.starts_with('-'));
                takes_values = false;
            }
            (None, _) if word.starts_with('-') && word.contains(char::is_alphabetic) => {
                takes_values = !word.contains('=');
                flags.push(word.splitn(2, '=').map(str::to_owned).collect());
            }
            (None, Some(flag)) if takes_values => flag.push(word),
            (None, _) => flags.push(vec![String::new(), word]),
        }
    }
    // Values without a flag, and those of a flag that is repeated, keep their order.
    flags.sort_by(|a, b| a[0].cmp(&b[0]));
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(line: &str) -> Vec<Vec<String>> {
        own_flags(line.split(' ').map(Into::into))
    }

    #[test]
    fn standard_flags_order_and_spelling_do_not_count() {
        let plain = flags("--gap -5 --input - --quiet");
        assert_eq!(plain, [&["--gap", "-5"][..], &["--input", "-"], &["--quiet"]]);
        let line = "-p2 --quiet -D a=b --input=- -n --process-index 1 --gap -5 --hosts=a:1 -Dc=d";
        assert_eq!(flags(line), plain);
        assert_eq!(flags("-n b -p 1 a"), [["", "b"], ["", "a"]]);
        assert_eq!(flags("--web --gap -5 --quiet --web 80 --input -"), plain);
        assert_eq!(flags("--planet x"), [["--planet", "x"]]);
    }
}
