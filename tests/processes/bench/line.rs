//! A client that reads only the start of each frame, so that its own time hardly counts.

use std::sync::atomic::{AtomicUsize, Ordering};

use cheliped::wire::{ChatSendParams, Method};
use futures::{SinkExt, Stream, StreamExt};
use tokio::sync::Semaphore;
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::client::{Socket, connect, frame};

pub(super) struct Line(Socket);

pub(super) fn fresh_key() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("key-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

pub(super) fn say(session: &str, text: &str) -> ChatSendParams {
    ChatSendParams::new(session, text, fresh_key())
}

async fn next(socket: &mut (impl Stream<Item = Result<Message, Error>> + Unpin)) -> String {
    let frame = socket.next().await.unwrap().unwrap().into_text().unwrap();
    frame.get(..frame.floor_char_boundary(300)).unwrap().to_owned()
}

/// Whether the next response is a success. Anything else must be a retryable refusal.
async fn response(socket: &mut (impl Stream<Item = Result<Message, Error>> + Unpin)) -> bool {
    loop {
        if let Some(rest) = next(socket).await.strip_prefix(r#"{"type":"res","id":"1","ok":"#) {
            assert!(rest.starts_with("true") || rest.contains(r#""retryable":true"#), "{rest}");
            return rest.starts_with("true");
        }
    }
}

impl Line {
    pub(super) async fn open(port: u16) -> Self {
        Self(connect(port).await.unwrap())
    }

    pub(super) async fn is_accepted(&mut self, params: impl Method) -> bool {
        self.0.send(frame("1", params)).await.unwrap();
        response(&mut self.0).await
    }

    pub(super) async fn call<M: Method>(&mut self, params: M) {
        assert!(self.is_accepted(params).await, "{} was refused", M::NAME);
    }

    /// From sending `text` to the final event of its run.
    pub(super) async fn turn(&mut self, session: &str, text: &str) {
        let params = say(session, text);
        let run = format!(r#""event":"chat","payload":{{"runId":"{}""#, params.idempotency_key);
        self.call(params).await;
        loop {
            let event = next(&mut self.0).await;
            if event.contains(&run) && !event.contains(r#""state":"delta""#) {
                return assert!(event.contains(r#""state":"final""#), "{event}");
            }
        }
    }

    /// Sends `requests` with up to `window` of them unanswered, and says how many were accepted.
    pub(super) async fn pour(
        &mut self,
        window: usize,
        requests: impl ExactSizeIterator<Item = impl Method>,
    ) -> usize {
        let (count, room) = (requests.len(), Semaphore::new(window));
        let (mut sink, mut stream) = (&mut self.0).split();
        let sending = async {
            for params in requests {
                room.acquire().await.unwrap().forget();
                sink.send(frame("1", params)).await.unwrap();
            }
        };
        let counting = async {
            let mut accepted = 0;
            for _ in 0..count {
                accepted += usize::from(response(&mut stream).await);
                room.add_permits(1);
            }
            accepted
        };
        tokio::join!(sending, counting).1
    }
}
