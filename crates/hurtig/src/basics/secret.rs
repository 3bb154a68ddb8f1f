//! Keeps passwords and keys out of logs, plans, errors and checkpoints.

use std::{borrow::Cow, fmt};

const MASK: &str = "******";

/// A setting holds a secret if its name has one of these in it.
const TELLING_WORDS: [&str; 10] =
    ["password", "passwd", "pwd", "secret", "token", "key", "jaas", "sig", "user.info", "registry"];

/// Text such as a password. It prints as `******`, and cannot be serialised.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// The text itself, for the one call that needs it.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether a setting of this name may hold a secret.
    pub fn is_named(setting: &str) -> bool {
        let name = setting.to_ascii_lowercase();
        TELLING_WORDS.iter().any(|word| name.contains(word))
    }

    /// An address without its password, and without the values of parameters that
    /// [may be secret](Self::is_named). Text that is no address stays as it is.
    ///
    /// It hides too much rather than too little, since a password may be typed without escapes.
    ///
    /// ```
    /// let shown = hurtig::Secret::hide_in("postgres://ada:h@ck/er@db/shop?table=t&sslpassword=x");
    /// assert_eq!(shown, "postgres://ada:******@db/shop?table=t&sslpassword=******");
    /// ```
    pub fn hide_in(address: &str) -> Cow<'_, str> {
        let Some((scheme, rest)) = address.split_once("://") else { return address.into() };
        let is_secret = |&(at, _): &(usize, &str)| {
            rest[at + 1..].split_once('=').is_some_and(|(name, _)| {
                !name.contains(['?', '&', '/', '@']) && Self::is_named(name)
            })
        };
        // What follows a secret parameter may be the rest of its value.
        let (rest, parameter) = match rest.match_indices(['?', '&']).find(is_secret) {
            Some((at, _)) => {
                let name = rest[at..].split('=').next().unwrap_or_default();
                (&rest[..at], format!("{name}={MASK}"))
            }
            None => (rest, String::new()),
        };
        let login = rest.rsplit_once('@').and_then(|(login, host)| {
            let (user, _) = login.split_once(':').filter(|(user, _)| !user.contains('/'))?;
            Some(format!("{user}:{MASK}@{host}"))
        });
        format!("{scheme}://{}{parameter}", login.as_deref().unwrap_or(rest)).into()
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_in_addresses_are_hidden() {
        for (address, shown) in [
            ("s3://id:a/b+c@bucket/x", "s3://id:******@bucket/x"),
            ("kafka://a:1,b:2/t?sasl.password=a&b@c", "kafka://a:1,b:2/t?sasl.password=******"),
            ("kafka://b/t?registry=https://u:p@r", "kafka://b/t?registry=******"),
            ("postgres://u:p?q@h/d?PASSWORD=x", "postgres://u:******@h/d?PASSWORD=******"),
        ] {
            assert_eq!(Secret::hide_in(address), shown);
        }
        assert_eq!(format!("{:?}", Secret::from("x")), "******");
    }

    #[test]
    fn other_text_is_unchanged() {
        for text in
            ["a:b@c", "hdfs://ada@node:8020/x", "s3://b/12:30@home", "kafka://a:1/t?group=g"]
        {
            assert_eq!(Secret::hide_in(text), text);
        }
    }
}
