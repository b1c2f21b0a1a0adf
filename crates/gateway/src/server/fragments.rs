//! Large WebSocket messages as small fragments, in both directions. tungstenite's buffers grow to
//! the largest frame and never shrink, so it is shown none that is large.

use std::io::{self, Cursor};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::io::{AsyncBufRead, AsyncRead, BufReader, ReadBuf};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::frame::{Frame, FrameHeader};

use cheliped_app::Share;

/// A multiple of four, so that each fragment can keep its frame's mask.
const FRAGMENT_BYTES: usize = 16 << 10;

/// The frames that carry `text`.
pub(super) fn outgoing(text: String) -> impl Iterator<Item = Message> {
    let (mut rest, mut kind) = (Bytes::from(text), Data::Text);
    std::iter::from_fn(move || {
        let piece =
            Some(rest.split_to(rest.len().min(FRAGMENT_BYTES))).filter(|it| !it.is_empty())?;
        let opcode = OpCode::Data(std::mem::replace(&mut kind, Data::Continue));
        Some(Message::Frame(Frame::message(piece, opcode, rest.is_empty())))
    })
}

/// What a client sends, with each frame cut into fragments. A message counts against the
/// connection's share of memory until it is whole.
pub(super) struct Incoming<R> {
    pub(super) io: BufReader<R>,
    pub(super) share: Arc<Share>,
    max_frame_bytes: u64,
    /// As much of the next frame's header as has arrived.
    head: Vec<u8>,
    /// The header of the frame under way, and how many of its bytes no fragment has yet.
    frame: Option<(FrameHeader, u64)>,
    /// The fragment under way: what is left of its header, and of its payload.
    fragment: (Bytes, usize),
    /// The bytes of the message under way.
    held: usize,
}

impl<R: AsyncRead + Unpin> Incoming<R> {
    pub(super) fn new(io: R, share: Arc<Share>, max_frame_bytes: usize) -> Self {
        Self {
            io: BufReader::with_capacity(4 << 10, io),
            share,
            max_frame_bytes: max_frame_bytes as u64,
            head: Vec::new(),
            frame: None,
            fragment: (Bytes::new(), 0),
            held: 0,
        }
    }

    fn begin_fragment(&mut self, header: FrameHeader, left: u64) -> io::Result<()> {
        // The parser refuses a frame that is too large, if it is shown the frame whole.
        let length = if left > self.max_frame_bytes { 0 } else { left.min(FRAGMENT_BYTES as u64) };
        let claimed = if length == 0 { left } else { length };
        let is_final = header.is_final && claimed == left;
        let mut head = Vec::new();
        FrameHeader { is_final, ..header.clone() }
            .format(claimed, &mut head)
            .map_err(io::Error::other)?;
        self.fragment = (head.into(), length as usize);

        if matches!(header.opcode, OpCode::Data(_)) && is_final {
            self.share.give_back(std::mem::take(&mut self.held));
        } else if matches!(header.opcode, OpCode::Data(_)) {
            self.held += self.fragment.1;
            self.share.take(self.fragment.1);
        }
        let next = FrameHeader { opcode: OpCode::Data(Data::Continue), ..header };
        self.frame = (claimed < left).then_some((next, left - claimed));
        Ok(())
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for Incoming<R> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        loop {
            let (head, left) = &mut this.fragment;
            if !head.is_empty() {
                buffer.put_slice(&head.split_to(head.len().min(buffer.remaining())));
                return Poll::Ready(Ok(()));
            }
            if let Some((header, rest)) = this.frame.take_if(|_| *left == 0) {
                this.begin_fragment(header, rest)?;
                continue;
            }
            let arrived = ready!(Pin::new(&mut this.io).poll_fill_buf(context))?;
            if *left > 0 || arrived.is_empty() {
                let count = arrived.len().min(*left).min(buffer.remaining());
                buffer.put_slice(arrived.get(..count).unwrap_or_default());
                *left -= count;
                Pin::new(&mut this.io).consume(count);
                return Poll::Ready(Ok(()));
            }
            this.head.extend(arrived.first());
            Pin::new(&mut this.io).consume(1);
            this.frame =
                FrameHeader::parse(&mut Cursor::new(&this.head)).map_err(io::Error::other)?;
            if this.frame.is_some() {
                this.head.clear();
            }
        }
    }
}
