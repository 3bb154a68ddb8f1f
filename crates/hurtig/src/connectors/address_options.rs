//! The options of an address, which are spelt alike for every server.

use std::time::Duration;

use jiff::SignedDuration;

use super::errors::invalid;
use crate::Error;

/// An address whose options a source or a sink claims one by one. No error repeats a value, which
/// may be the rest of a password.
pub(super) trait AddressOptions {
    /// Such as `Kafka`.
    const SERVER: &str;

    fn take(&mut self, name: &'static str) -> Option<String>;

    /// One that is left out is off.
    fn take_flag(&mut self, name: &'static str) -> Result<bool, Error> {
        let flag = self.take_parsed(name, "`true` or `false`", |text| text.parse().ok())?;
        Ok(flag.unwrap_or(false))
    }

    fn take_duration(&mut self, name: &'static str) -> Result<Option<Duration>, Error> {
        let parse = |text: &str| text.parse::<SignedDuration>().ok()?.try_into().ok();
        self.take_parsed(name, "a duration such as `500ms`, `10s`, `5min` or `24h`", parse)
    }

    fn take_parsed<T>(
        &mut self,
        name: &'static str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let wrong =
            || invalid(format!("`{name}` in a {} address must be {expected}", Self::SERVER));
        self.take(name).map(|text| parse(&text).ok_or_else(wrong)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl AddressOptions for &str {
        const SERVER: &'static str = "test";

        fn take(&mut self, _: &'static str) -> Option<String> {
            Some(self.to_string())
        }
    }

    #[test]
    fn a_duration_needs_a_unit() {
        for (mut text, millis) in
            [("500ms", 500), ("10s", 10_000), ("5min", 300_000), ("24h", 86_400_000)]
        {
            assert_eq!(text.take_duration("wait").unwrap(), Some(Duration::from_millis(millis)));
        }
        for mut text in ["300", "", "-1s", "soon"] {
            let error = text.take_duration("wait").unwrap_err().to_string();
            assert!(error.starts_with("`wait` in a test address must be a duration"), "{error}");
        }
    }
}
