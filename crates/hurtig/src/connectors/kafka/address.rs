//! Addresses: `kafka://[user[:password]@]host:port[,host:port]/topic[,topic]?option=value&…`.
//!
//! A password may have been typed without escapes, and so have spilled into the parts that follow
//! it. No error here repeats such a part.

use percent_encoding::percent_decode_str;

use super::{
    KafkaConnection,
    connection::{check_brokers, check_property},
    invalid,
};
use crate::{Error, Secret, connectors::address_options::AddressOptions};

const SHAPE: &str =
    "write `kafka://host:port/topic?option=value`, and escape a password as in a URL";

/// An address whose options have yet to be claimed. Those that the source or sink does not
/// [take](AddressOptions::take) are librdkafka's properties.
pub(super) struct Address {
    /// Empty if the address has no path.
    pub(super) topics: Vec<String>,
    brokers: String,
    options: Vec<Setting>,
    /// The names that were asked for.
    known: Vec<&'static str>,
}

struct Setting {
    name: String,
    value: Secret,
    /// If so, it may be the rest of that secret.
    follows_secret: bool,
}

impl Address {
    /// `name.env=VARIABLE` takes an option's value from the environment.
    pub(super) fn parse(text: &str) -> Result<Self, Error> {
        Self::parse_in(text, |variable| std::env::var(variable).ok())
    }

    fn parse_in(text: &str, env: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let wrong = |problem: &str| invalid(format!("a Kafka address {problem}; {SHAPE}"));
        let decode = |part| {
            let text = percent_decode_str(part).decode_utf8();
            text.map(String::from).map_err(|_| wrong("has an escape that is not UTF-8"))
        };
        let rest =
            text.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("kafka"));
        let (_, rest) = rest.ok_or_else(|| wrong("has another scheme"))?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, brokers) = authority.rsplit_once('@').unwrap_or(("", authority));
        check_brokers(brokers).map_err(|_| wrong("has a broker that is not `host:port`"))?;

        let topics = path.trim_end_matches('/').split_terminator(',').map(decode);
        let topics = topics.collect::<Result<Vec<_>, _>>()?;
        if topics.iter().any(|topic| check_topic(topic).is_err()) {
            return Err(wrong(&format!("has a topic whose name is not {TOPIC_NAME}")));
        }

        let mut options = Vec::<Setting>::new();
        let login = login.splitn(2, ':').filter(|_| !login.is_empty());
        for (name, value) in ["sasl.username", "sasl.password"].into_iter().zip(login) {
            let (name, value) = (name.to_owned(), decode(value)?.into());
            options.push(Setting { name, value, follows_secret: false });
        }
        let mut follows_secret = false;
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let pair = pair.split_once('=').filter(|(name, _)| !name.contains(['@', '/']));
            let (name, value) = pair.ok_or_else(|| wrong("has an option without a value"))?;
            let (name, value) = (decode(name)?, decode(value)?);
            let (own, value) = match name.strip_suffix(".env") {
                Some(own) => (own, env(&value)),
                None => (&*name, Some(value)),
            };
            let shown = if follows_secret { "an option".to_owned() } else { format!("`{own}`") };
            let value = value.ok_or_else(|| {
                invalid(format!("the variable for {shown} of a Kafka address is not set"))
            })?;
            if options.iter().any(|option| option.name == own) {
                return Err(invalid(format!("a Kafka address has {shown} twice")));
            }
            options.push(Setting { name: own.to_owned(), value: value.into(), follows_secret });
            follows_secret |= own == name && own.contains('.') && Secret::is_named(own);
        }
        Ok(Self { topics, brokers: brokers.to_owned(), options, known: Vec::new() })
    }

    /// The brokers, with the options that are left as their properties.
    pub(super) fn into_connection(self) -> Result<KafkaConnection, Error> {
        let mut connection = KafkaConnection::new(&self.brokers);
        for Setting { name, value, follows_secret } in self.options {
            check_property(&name, &value).map_err(|error| {
                invalid(if follows_secret {
                    "an option after the secret in a Kafka address is not valid; write `&` in a \
                     secret as `%26`, or put the secret last to see which"
                        .to_owned()
                } else {
                    let known = self.known.join("`, `");
                    format!("{error}; an address takes librdkafka's properties, and `{known}`")
                })
            })?;
            connection = connection.property(&name, value);
        }
        Ok(connection)
    }
}

impl AddressOptions for Address {
    const SERVER: &str = "Kafka";

    fn take(&mut self, name: &'static str) -> Option<String> {
        self.known.push(name);
        let index = self.options.iter().position(|option| option.name == name)?;
        Some(self.options.remove(index).value.expose().to_owned())
    }
}

/// An address without an option that is neither the source's nor the sink's, and that option's value.
pub(crate) fn split_option(
    address: &str,
    name: &'static str,
) -> Result<(String, Option<String>), Error> {
    let (start, query) = address.split_once('?').unwrap_or((address, ""));
    let is_other = |pair: &&str| {
        pair.split_once('=').is_none_or(|(own, _)| own.strip_suffix(".env").unwrap_or(own) != name)
    };
    let others = Vec::from_iter(query.split('&').filter(is_other)).join("&");
    Ok((format!("{start}?{others}"), Address::parse(address)?.take(name)))
}

const TOPIC_NAME: &str = "1 to 249 letters, digits, `.`, `_` and `-`";

/// Refuses a name that Kafka would.
pub(super) fn check_topic(name: &str) -> Result<(), Error> {
    let is_legal = |own: u8| own.is_ascii_alphanumeric() || b"._-".contains(&own);
    if name.len() < 250 && !matches!(name, "" | "." | "..") && name.bytes().all(is_legal) {
        return Ok(());
    }
    Err(invalid(format!("{name:?} cannot be a topic, whose name is {TOPIC_NAME}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Address, Error> {
        Address::parse_in(text, |variable| (variable == "PASS").then(|| "a&b".to_owned()))
    }

    #[test]
    fn an_address_has_brokers_topics_options_and_properties() {
        let text = "KAFKA://ada@a:1,[::1]:2/x,y.z?group=a%20b&sasl.password.env=PASS&acks=all";
        let mut address = parse(text).unwrap();
        assert_eq!(address.topics, ["x", "y.z"]);
        assert_eq!((address.take("group").unwrap(), address.take("start")), ("a b".into(), None));
        let connection = address.into_connection().unwrap();
        assert_eq!(connection.to_string(), "Kafka at a:1,[::1]:2");
        let values = ["sasl.username", "sasl.password", "acks"].map(|name| connection.get(name));
        assert_eq!(values, [Some("ada"), Some("a&b"), Some("all")]);
        assert!(parse("kafka://a:1?pattern=x").unwrap().topics.is_empty());
    }

    #[test]
    fn mistakes_are_named_and_show_no_secret() {
        for (text, problem) in [
            ("kafka:///t", "not `host:port`"),
            ("kafka://a:x/t", "not `host:port`"),
            ("kafka://a:1/t/u", "has a topic"),
            ("kafka://a:1/t?gruop=g", "`gruop`"),
            ("kafka://a:1/t?linger.ms=1&linger.ms=2", "`linger.ms` twice"),
            ("kafka://a:1/t?sasl.password.env=hunter2", "is not set"),
            ("kafka://ada:hunter2/x@a:1/t", "not `host:port`"),
            ("kafka://ada:1/hunter2@a:1/t", "has a topic"),
            ("kafka://ada:1?hunter2@a:1/t?x=y", "without a value"),
            ("kafka://a:1/t?sasl.password=a&hunter2", "without a value"),
            ("kafka://a:1/t?sasl.password=a&hunter2=b", "after the secret"),
        ] {
            let error = parse(text).and_then(Address::into_connection).unwrap_err().to_string();
            assert!(error.contains(problem) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
