//! The response that a model is writing, as lines of JSON. A client that does not read holds nothing
//! up, since each line is made only when it is asked for.

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use cheliped_app::{RunEvent, RunEvents};
use cheliped_gateway::{Error, Gateway};
use futures::stream;
use serde::Serialize;
use tokio::time::{Instant, timeout_at};

use crate::markdown::{self, Node};
use crate::problem::Problem;

/// Events are gathered for this long, since each line parses all of the text.
const FRAME: Duration = Duration::from_millis(60);
/// Proxies hang up on a silent stream.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

#[derive(Serialize)]
struct Line<'a> {
    /// The id of the message that the draft follows.
    after: u64,
    /// How many blocks of the last line's draft stay.
    kept: usize,
    /// The blocks after those.
    blocks: &'a [Node],
}

struct Draft {
    /// Absent once the run has ended.
    events: Option<RunEvents>,
    after: u64,
    text: String,
    sent: Vec<Node>,
}

/// Follows the run with this id to its end.
pub(crate) async fn follow(
    State(gateway): State<Gateway>,
    Json(run): Json<String>,
) -> Result<impl IntoResponse, Problem> {
    let events = Some(gateway.owner().run(&run).await?.events());
    let draft = Draft { events, after: 0, text: String::new(), sent: Vec::new() };
    let lines = stream::try_unfold(draft, async |mut draft| {
        Ok::<_, Error>(draft.next_line().await?.map(|line| (line, draft)))
    });
    let headers = [(CONTENT_TYPE.as_str(), "application/x-ndjson"), ("x-accel-buffering", "no")];
    Ok((headers, Body::from_stream(lines)))
}

impl Draft {
    async fn next_line(&mut self) -> Result<Option<String>, Error> {
        if self.events.is_none() {
            return Ok(None);
        }
        let mut deadline = Instant::now() + KEEP_ALIVE;
        while let Some(events) = &mut self.events
            && let Ok(event) = timeout_at(deadline, events.recv()).await
        {
            deadline = deadline.min(Instant::now() + FRAME);
            match event?.map(|event| event.event) {
                Some(RunEvent::Text(more)) => self.text.push_str(&more),
                Some(RunEvent::TextReset) => self.text.clear(),
                Some(RunEvent::Message(message)) => {
                    (self.after, self.text) = (message.id, String::new())
                }
                Some(RunEvent::End(_)) | None => self.events = None,
                Some(_) => {}
            }
        }
        let earlier = std::mem::replace(&mut self.sent, markdown::parse(&self.text));
        let kept = earlier.iter().zip(&self.sent).take_while(|(old, new)| old == new).count();
        let line =
            Line { after: self.after, kept, blocks: self.sent.get(kept..).unwrap_or_default() };
        Ok(Some(format!("{}\n", serde_json::json!(line))))
    }
}
