//! The calls of Confluent's API that find and register schemas.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::json;

use super::{
    SchemaRegistry,
    http::{Client, Reply},
    schema::Schema,
};
use crate::{
    Error, StopSignal,
    connectors::kafka::{PayloadError, invalid},
};

/// How many schemas one may refer to, directly or not.
const MAX_REFERENCES: usize = 100;

/// How much of a registry's own message is shown.
const SHOWN_CHARS: usize = 1_000;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

const SCHEMA_NOT_FOUND: u32 = 40403;

/// Which schema is written with.
#[derive(Clone)]
pub(super) struct Choice {
    pub(super) text: Option<String>,
    pub(super) is_latest: bool,
    pub(super) registers: bool,
}

#[derive(Clone)]
pub(super) struct Registry(Client);

/// Each call gives some of these.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    id: Option<u32>,
    schema: Option<String>,
    /// Avro's is left out.
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i32,
}

#[derive(Default, Deserialize)]
struct Refusal {
    error_code: u32,
    message: String,
}

impl Registry {
    pub(super) fn new(settings: &SchemaRegistry, stop: StopSignal) -> Result<Self, Error> {
        Client::new(settings, stop).map(Self)
    }

    /// The record is at fault only if the registry says that the id is of no Avro schema.
    pub(super) fn by_id(&self, id: u32) -> Result<Schema, PayloadError> {
        let what = format!("schema {id}");
        // Ids are positive 32-bit integers, and a registry cannot parse a greater one.
        let reply =
            (id <= i32::MAX as u32).then(|| self.0.request(format!("/schemas/ids/{id}"), None));
        let reply = reply.transpose().map_err(PayloadError::Failed)?;
        let Some(reply) = reply.filter(|own| refusal(own).error_code != SCHEMA_NOT_FOUND) else {
            return Err(format!("{} has no {what}", self.0.name()).into());
        };
        let entry = self.entry(&reply, &format!("get {what}")).map_err(PayloadError::Failed)?;
        match entry.other_type() {
            Some(other) => Err(format!("{what} is {other}, not Avro").into()),
            None => self.compile(entry, &what).map_err(PayloadError::Failed),
        }
    }

    pub(super) fn for_subject(
        &self,
        subject: &str,
        choice: &Choice,
    ) -> Result<(u32, Schema), Error> {
        let (path, body) = (path_of(subject), json!({"schema": choice.text}).to_string());
        let (verb, path, body) = match choice {
            Choice { is_latest: true, .. } => ("get the latest", path + "/versions/latest", None),
            Choice { registers: true, .. } => ("register the", path + "/versions", Some(body)),
            _ => ("find the", path, Some(body)),
        };
        let action = format!("{verb} schema of subject `{subject}`");
        let mut entry = self.entry(&self.0.request(path, body)?, &action)?;
        if !choice.is_latest {
            (entry.schema, entry.references) = (choice.text.clone(), None);
        }
        let id = entry.id.ok_or_else(|| self.strange(&action))?;
        Ok((id, self.compile(entry, &format!("the schema of subject `{subject}`"))?))
    }

    fn entry(&self, reply: &Reply, action: &str) -> Result<Entry, Error> {
        let remedy = match reply.status {
            200 => return serde_json::from_slice(&reply.body).map_err(|_| self.strange(action)),
            401 | 403 => "; check the login of `SchemaRegistry::basic_auth`, and its rights",
            409 => "; make the type compatible with the subject, or use `Avro::latest_schema`",
            _ => "",
        };
        let message: String = refusal(reply).message.chars().take(SHOWN_CHARS).collect();
        let (name, status, message) =
            (self.0.name(), reply.status, message.replace(char::is_control, " "));
        Err(invalid(format!("cannot {action}: {name} answers {status} {message}{remedy}")))
    }

    fn strange(&self, action: &str) -> Error {
        invalid(format!(
            "cannot {action}: {} does not answer as one; check its address",
            self.0.name()
        ))
    }

    fn compile(&self, entry: Entry, what: &str) -> Result<Schema, Error> {
        let unusable =
            |problem| invalid(format!("cannot use {what} of {}: {problem}", self.0.name()));
        let (mut names, mut texts, mut wanted) = (Vec::new(), Vec::new(), Vec::new());
        let mut next = Some(entry);
        while let Some(entry) = next.take() {
            if let Some(other) = entry.other_type() {
                return Err(unusable(format!("it is {other}, not Avro")));
            }
            texts.push(entry.schema.ok_or_else(|| self.strange(&format!("get {what}")))?);
            for reference in entry.references.into_iter().flatten() {
                if names.len() == MAX_REFERENCES {
                    return Err(unusable(format!("it refers to over {MAX_REFERENCES} others")));
                } else if !names.contains(&reference.name) {
                    names.push(reference.name.clone());
                    wanted.push(reference);
                }
            }
            if let Some(Reference { subject, version, .. }) = wanted.pop() {
                // What is referred to is still needed after its subject has been deleted.
                let path = format!("{}/versions/{version}?deleted=true", path_of(&subject));
                let action =
                    format!("get version {version} of `{subject}`, which {what} refers to");
                next = Some(self.entry(&self.0.request(path, None)?, &action)?);
            }
        }
        Schema::parse(&texts[0], &texts[1..]).map_err(unusable)
    }
}

impl Entry {
    fn other_type(&self) -> Option<&str> {
        self.schema_type.as_deref().filter(|own| *own != "AVRO")
    }
}

fn path_of(subject: &str) -> String {
    format!("/subjects/{}", utf8_percent_encode(subject, ESCAPED))
}

fn refusal(reply: &Reply) -> Refusal {
    serde_json::from_slice(&reply.body).unwrap_or_default()
}
