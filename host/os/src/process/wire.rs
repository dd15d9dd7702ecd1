//! What tenon, keepers and monitors say to each other: lines of JSON, and descriptors.

use std::io::{self, BufRead, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::net::{self, RecvAncillaryMessage, RecvFlags, SendAncillaryMessage, SendFlags};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

#[derive(Serialize, Deserialize)]
pub enum Order {
    Signal(i32),
    Terminate(Duration),
}

const SPACE: usize = rustix::cmsg_space!(ScmRights(3));

/// What cannot be encoded, such as a path that is not UTF-8, becomes a line that cannot be decoded.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}

pub fn read<T: DeserializeOwned>(from: &mut impl BufRead) -> io::Result<T> {
    Ok(serde_json::from_str(&from.lines().next().ok_or_else(ended)??)?)
}

pub async fn receive<T: DeserializeOwned>(from: &mut (impl AsyncBufRead + Unpin)) -> io::Result<T> {
    let mut line = String::new();
    if from.read_line(&mut line).await? == 0 {
        return Err(ended());
    }
    Ok(serde_json::from_str(&line)?)
}

pub fn send_descriptors(socket: impl AsFd, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = net::SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(descriptors));
    }
    retry_on_intr(|| net::sendmsg(&socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty()))?;
    Ok(())
}

pub fn receive_descriptors(socket: impl AsFd) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = net::RecvAncillaryBuffer::new(&mut space);
    let receive = || net::recvmsg(&socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty());
    if retry_on_intr(receive)?.bytes == 0 {
        return Err(ended());
    }
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            descriptors.extend(received);
        }
    }
    descriptors.iter().try_for_each(close_on_exec)?;
    Ok(descriptors)
}

/// Not every system can set this as a descriptor is made.
pub fn close_on_exec(descriptor: impl AsFd) -> io::Result<()> {
    Ok(rustix::io::fcntl_setfd(descriptor, rustix::io::FdFlags::CLOEXEC)?)
}

fn ended() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the process that starts programs has ended")
}
