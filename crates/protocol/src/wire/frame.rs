//! The three envelopes. Each is generic over its body, so that it can be read before the body's
//! type is known, and written without copying the body.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Error;

/// A frame from a client.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename = "req")]
#[schemars(rename = "RequestFrame", transform = super::tagged("req"))]
#[non_exhaustive]
pub struct RequestFrame<P> {
    /// Chosen by the client, and repeated in the response.
    pub id: String,
    /// The method's name.
    pub method: String,
    /// The method's parameters. Absent means `{}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub params: Option<P>,
}

impl<P> RequestFrame<P> {
    /// A call of `method`.
    pub fn new(id: impl Into<String>, method: impl Into<String>, params: P) -> Self {
        Self { id: id.into(), method: method.into(), params: Some(params) }
    }
}

/// The answer to a request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename = "res")]
#[schemars(rename = "ResponseFrame", transform = super::tagged("res"))]
#[non_exhaustive]
pub struct ResponseFrame<P> {
    /// The request's id.
    pub id: String,
    /// Whether there is a payload rather than an error.
    pub ok: bool,
    /// The method's result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<P>,
    /// Why the request failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

impl<P> ResponseFrame<P> {
    /// The answer to the request `id`.
    pub fn new(id: impl Into<String>, result: Result<P, Error>) -> Self {
        let id = id.into();
        match result {
            Ok(payload) => Self { id, ok: true, payload: Some(payload), error: None },
            Err(error) => Self { id, ok: false, payload: None, error: Some(error) },
        }
    }
}

/// A frame that the gateway sends unasked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename = "event")]
#[schemars(rename = "EventFrame", transform = super::tagged("event"))]
#[non_exhaustive]
pub struct EventFrame<E> {
    /// The event's name and payload.
    #[serde(flatten)]
    pub event: E,
    /// Counts the connection's events from 1, without gaps. The challenge has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
}

impl<E> EventFrame<E> {
    /// The connection's event number `seq`.
    pub fn new(event: E, seq: Option<u64>) -> Self {
        Self { event, seq }
    }
}
