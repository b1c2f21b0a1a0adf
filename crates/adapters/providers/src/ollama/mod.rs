//! Ollama's own API. Its imitation of OpenAI's cannot set the window, and forgets what does not fit.

mod decode;
mod request;
mod show;

pub(crate) use decode::Decoder;
pub(crate) use request::body;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
pub(crate) use show::Shown;

/// For a model that is given none. A larger window takes memory that many machines lack.
const USUAL_WINDOW: u64 = 32_768;

#[derive(Serialize, Deserialize)]
struct Call {
    #[serde(default)]
    id: String,
    function: Function,
}

#[derive(Serialize, Deserialize)]
struct Function {
    name: String,
    arguments: Box<RawValue>,
}
