//! One message in each direction between the gateway and a launcher, with file descriptors.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

const MAX_DESCRIPTORS: usize = 3;

#[derive(Default)]
pub(super) struct Message {
    pub(super) bytes: Vec<u8>,
    pub(super) descriptors: Vec<OwnedFd>,
}

/// Sends a message, and marks its end by closing this direction of `socket`. Blocks.
pub(super) fn send(
    socket: &UnixStream,
    mut bytes: &[u8],
    descriptors: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many descriptors for one message"));
    }
    while !bytes.is_empty() {
        let part = [IoSlice::new(bytes)];
        let sent = retry_on_intr(|| sendmsg(socket, &part, &mut control, SendFlags::NOSIGNAL))?;
        bytes = bytes.get(sent..).unwrap_or_default();
        control.clear();
    }
    socket.shutdown(Shutdown::Write)
}

/// Receives the other side's message. Blocks.
pub(super) fn receive(socket: &UnixStream) -> io::Result<Message> {
    let mut message = Message::default();
    loop {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut part = [0; 4096];
        let received = retry_on_intr(|| {
            let parts = &mut [IoSliceMut::new(&mut part)];
            recvmsg(socket, parts, &mut control, RecvFlags::CMSG_CLOEXEC)
        })?;
        if received.bytes == 0 {
            return Ok(message);
        }
        message.bytes.extend(part.iter().take(received.bytes));
        for item in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = item {
                message.descriptors.extend(descriptors);
            }
        }
    }
}
