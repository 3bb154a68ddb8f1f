//! Errors and accumulators as Java objects.
//!
//! Flink's client ignores the text of those, and deserialises an object instead. This writes the least
//! that it needs, by the Java Object Serialization Specification. Fields that are left out get defaults.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{basics::error::Error, monitor::web::reply::shortened};

const START: [u8; 4] = [0xac, 0xed, 0, 5];
const NULL: u8 = 0x70;
const CLASS: u8 = 0x72;
const OBJECT: u8 = 0x73;
const STRING: u8 = 0x74;
const END: u8 = 0x78;
const LONG_STRING: u8 = 0x7c;

/// A class's flags: whether an object of it is just its fields, or has more after them.
const PLAIN: u8 = 2;
const EXTENDED: u8 = 3;

/// Its name, its `serialVersionUID`, its flags, and the type and name of each field.
type Class<'a> = (&'a str, u64, u8, &'a [(&'a str, &'a str)]);

const TEXT: &str = "Ljava/lang/String;";
const NUMBER: Class = ("java.lang.Number", 0x86ac_951d_0b94_e08b, PLAIN, &[]);

/// What stands in for the name of an exception's class.
pub(super) fn class_name(kind: &str) -> String {
    format!("hurtig.{kind}")
}

pub(super) fn failure_cause(error: &Error) -> Value {
    let class = class_name(&format!("{:?}", error.kind()));
    let message = shortened(error.to_string());
    let trace = format!("{class}: {message}\n");

    let mut stream = Stream(START.into());
    let fields = [(TEXT, "fullStringifiedStackTrace"), (TEXT, "originalErrorClassName")];
    stream.object(&[
        ("org.apache.flink.util.SerializedThrowable", 0x6516_9df5_1fa7_13f3, PLAIN, &fields),
        ("java.lang.Exception", 0xd0fd_1f3e_1a3b_1cc4, PLAIN, &[]),
        ("java.lang.Throwable", 0xd5c6_3527_3977_b8cb, PLAIN, &[(TEXT, "detailMessage")]),
    ]);
    for value in [&message, &trace, &class] {
        stream.text(STRING, value);
    }
    json!({ "class": class, "stack-trace": trace, "serialized-throwable": stream.encode() })
}

/// An accumulator's result is a `Long`, a `Double`, or else its text.
pub(super) fn accumulator(json: &str, text: &str) -> String {
    let mut stream = Stream(START.into());
    let fields = [("Ljava/lang/Throwable;", "failureCause")];
    stream.object(&[("org.apache.flink.util.OptionalFailure", 1, EXTENDED, &fields)]);
    stream.0.push(NULL);
    if let Ok(number) = json.parse::<i64>() {
        stream
            .object(&[("java.lang.Long", 0x3b8b_e490_cc8f_23df, PLAIN, &[("J", "value")]), NUMBER]);
        stream.0.extend(number.to_be_bytes());
    } else if let Ok(number) = json.parse::<f64>() {
        let double: Class = ("java.lang.Double", 0x80b3_c24a_296b_fb04, PLAIN, &[("D", "value")]);
        stream.object(&[double, NUMBER]);
        stream.0.extend(number.to_be_bytes());
    } else {
        stream.text(STRING, text);
    }
    stream.0.push(END);
    stream.encode()
}

struct Stream(Vec<u8>);

impl Stream {
    /// Starts an object of a class with these ancestors. Its values follow, the furthest ancestor's first.
    fn object(&mut self, classes: &[Class]) {
        self.0.push(OBJECT);
        for &(name, version, flags, fields) in classes {
            self.text(CLASS, name);
            self.0.extend(version.to_be_bytes());
            self.0.extend([flags, 0, fields.len() as u8]);
            for (of_type, name) in fields {
                self.text(of_type.as_bytes()[0], name);
                if of_type.len() > 1 {
                    self.text(STRING, of_type);
                }
            }
            self.0.push(END);
        }
        self.0.push(NULL);
    }

    /// Writes a tag, and then text in Java's modified UTF-8.
    fn text(&mut self, tag: u8, text: &str) {
        let mut encoded = Vec::new();
        for unit in text.encode_utf16() {
            let tail = |shift: u16| 0x80 | ((unit >> shift) as u8 & 0x3f);
            match unit {
                1..0x80 => encoded.push(unit as u8),
                0 | 0x80..0x800 => encoded.extend([0xc0 | (unit >> 6) as u8, tail(0)]),
                _ => encoded.extend([0xe0 | (unit >> 12) as u8, tail(6), tail(0)]),
            }
        }
        match u16::try_from(encoded.len()) {
            Ok(length) => self.0.extend([tag].into_iter().chain(length.to_be_bytes())),
            Err(_) => {
                self.0
                    .extend([LONG_STRING].into_iter().chain((encoded.len() as u64).to_be_bytes()));
            }
        }
        self.0.extend(encoded);
    }

    fn encode(self) -> String {
        BASE64_STANDARD.encode(self.0)
    }
}
