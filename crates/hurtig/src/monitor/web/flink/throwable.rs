//! An error as a Java exception.
//!
//! Flink's client ignores the class and the text of a failure, and deserialises a Java object instead.
//! This writes the least of one that gives the message, as the Java Object Serialization Specification
//! has it. Java gives the fields that are left out their defaults.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{basics::error::Error, monitor::web::reply::shortened};

const START: [u8; 4] = [0xac, 0xed, 0, 5];
const NULL: u8 = 0x70;
const CLASS: u8 = 0x72;
const OBJECT: u8 = 0x73;
const STRING: u8 = 0x74;
const END_OF_CLASS: u8 = 0x78;
const IS_SERIALIZABLE: u8 = 2;

/// The object's class and its ancestors, each with its `serialVersionUID` and its text fields.
const CLASSES: [(&str, u64, &[&str]); 3] = [
    (
        "org.apache.flink.util.SerializedThrowable",
        0x6516_9df5_1fa7_13f3,
        &["fullStringifiedStackTrace", "originalErrorClassName"],
    ),
    ("java.lang.Exception", 0xd0fd_1f3e_1a3b_1cc4, &[]),
    ("java.lang.Throwable", 0xd5c6_3527_3977_b8cb, &["detailMessage"]),
];

/// What stands in for the name of an exception's class.
pub(super) fn class_name(kind: &str) -> String {
    format!("hurtig.{kind}")
}

pub(super) fn failure_cause(error: &Error) -> Value {
    let class = class_name(&format!("{:?}", error.kind()));
    let message = shortened(error.to_string());
    let trace = format!("{class}: {message}\n");

    let mut bytes = Vec::from(START);
    bytes.push(OBJECT);
    for (name, version, fields) in CLASSES {
        write(&mut bytes, CLASS, name);
        bytes.extend(version.to_be_bytes());
        bytes.extend([IS_SERIALIZABLE, 0, fields.len() as u8]);
        for field in fields {
            write(&mut bytes, b'L', field);
            write(&mut bytes, STRING, "Ljava/lang/String;");
        }
        bytes.push(END_OF_CLASS);
    }
    bytes.push(NULL);
    // The values start with those of the furthest ancestor.
    for value in [&message, &trace, &class] {
        write(&mut bytes, STRING, value);
    }
    let serialized = BASE64_STANDARD.encode(bytes);
    json!({ "class": class, "stack-trace": trace, "serialized-throwable": serialized })
}

/// Writes a tag, and then text in Java's modified UTF-8. That is at most twice as long as UTF-8, so the
/// length of a shortened text fits.
fn write(bytes: &mut Vec<u8>, tag: u8, text: &str) {
    let mut encoded = Vec::new();
    for unit in text.encode_utf16() {
        let tail = |shift: u16| 0x80 | (unit >> shift) as u8 & 0x3f;
        match unit {
            1..0x80 => encoded.push(unit as u8),
            0 | 0x80..0x800 => encoded.extend([0xc0 | (unit >> 6) as u8, tail(0)]),
            _ => encoded.extend([0xe0 | (unit >> 12) as u8, tail(6), tail(0)]),
        }
    }
    bytes.push(tag);
    bytes.extend((encoded.len() as u16).to_be_bytes());
    bytes.extend(encoded);
}
