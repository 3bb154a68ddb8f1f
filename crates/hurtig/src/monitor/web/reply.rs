//! Responses, and refusals in Flink's shape.

use std::fmt::Display;

use hyper::{
    StatusCode,
    header::{CONTENT_TYPE, HeaderValue},
};
use serde::Serialize;
use serde_json::json;

use crate::basics::error::{Error, ErrorKind};

const MAX_BYTES: usize = 64 << 20;

/// An error may quote the request, or a record.
const MAX_ERROR_BYTES: usize = 16 << 10;

const JSON: &str = "application/json; charset=UTF-8";

pub(super) type Response = hyper::Response<String>;
pub(super) type Reply = Result<Response, Refusal>;

pub(super) fn json(value: &impl Serialize) -> Reply {
    json_text(serde_json::to_string(value).map_err(Refusal::internal)?)
}

pub(super) fn json_text(body: String) -> Reply {
    text(JSON, body)
}

pub(super) fn accepted(value: &impl Serialize) -> Reply {
    let mut response = json(value)?;
    *response.status_mut() = StatusCode::ACCEPTED;
    Ok(response)
}

pub(super) fn text(content_type: &'static str, body: String) -> Reply {
    if body.len() > MAX_BYTES {
        let limit = MAX_BYTES >> 20;
        return Err(Refusal::internal(format!(
            "the reply is over {limit} MiB, which is the limit"
        )));
    }
    Ok(response(StatusCode::OK, content_type, body))
}

fn response(status: StatusCode, content_type: &'static str, body: String) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// The start of an error's text, if it is long.
pub(super) fn shortened(mut text: String) -> String {
    if text.len() > MAX_ERROR_BYTES {
        text.truncate(text.floor_char_boundary(MAX_ERROR_BYTES));
        text.push('…');
    }
    text
}

#[derive(Debug)]
pub(super) struct Refusal {
    status: StatusCode,
    message: String,
    header: Option<(&'static str, String)>,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: shortened(message.to_string()), header: None }
    }

    pub(super) fn with_header(self, name: &'static str, value: String) -> Self {
        Self { header: Some((name, value)), ..self }
    }

    pub(super) fn bad(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(super) fn forbidden(message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub(super) fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(super) fn busy(message: impl Display) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, message)
    }

    pub(super) fn unavailable(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub(super) fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub(super) fn body(&self) -> String {
        json!({ "errors": [self.message] }).to_string()
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        if error.kind() == ErrorKind::Invalid { Self::bad(error) } else { Self::unavailable(error) }
    }
}

impl From<Refusal> for Response {
    fn from(refusal: Refusal) -> Self {
        let mut response = response(refusal.status, JSON, refusal.body());
        if let Some((name, value)) = refusal.header {
            response.headers_mut().insert(name, value.try_into().expect("the text is our own"));
        }
        response
    }
}
