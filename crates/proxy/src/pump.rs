//! Joins two TCP connections.

use std::io;

use bytes::Bytes;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};

/// A connection, and what has been read from it already.
pub(crate) struct Socket {
    stream: TcpStream,
    unsent: Bytes,
}

impl From<TcpStream> for Socket {
    fn from(stream: TcpStream) -> Self {
        Self { stream, unsent: Bytes::new() }
    }
}

impl Socket {
    /// Takes a connection back from HTTP. Returns `None` if it has ended meanwhile.
    pub(crate) async fn of_upgrade(upgrade: OnUpgrade) -> Option<Self> {
        let parts = upgrade.await.ok()?.downcast::<TokioIo<TcpStream>>().ok()?;
        Some(Self { stream: parts.io.into_inner(), unsent: parts.read_buf })
    }
}

/// Moves bytes both ways, until both have ended or one fails.
pub(crate) async fn join(mut near: Socket, mut far: Socket) {
    let (near_reader, near_writer) = near.stream.split();
    let (far_reader, far_writer) = far.stream.split();
    let outward = one_way(&near.unsent, near_reader, far_writer);
    let inward = one_way(&far.unsent, far_reader, near_writer);
    if tokio::try_join!(outward, inward).is_err() {
        // A reset tells each side that what it got may be cut short. This fails only if that side is gone.
        near.stream.set_zero_linger().ok();
        far.stream.set_zero_linger().ok();
    }
}

async fn one_way(unsent: &[u8], mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
    to.write_all(unsent).await?;
    move_all(&mut from, &mut to).await?;
    to.shutdown().await
}

/// The bytes go through a pipe, and so are never copied into this process.
#[cfg(target_os = "linux")]
async fn move_all(from: &mut ReadHalf<'_>, to: &mut WriteHalf<'_>) -> io::Result<()> {
    use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
    use tokio::io::Interest;

    const PIPE_SIZE: usize = 1 << 20;
    const LARGE_AFTER: usize = 1 << 20;

    let (from, to): (&TcpStream, &TcpStream) = (from.as_ref(), to.as_ref());
    let (pipe_out, pipe_in) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    let mut total = 0;
    loop {
        let fill = || Ok(splice(from, None, &pipe_in, None, PIPE_SIZE, SpliceFlags::NONBLOCK)?);
        let mut held = from.async_io(Interest::READABLE, fill).await?;
        if held == 0 {
            return Ok(());
        }
        // All of a user's pipes share one allowance, so only a large transfer gets a large pipe, if there is room.
        if total < LARGE_AFTER && total + held >= LARGE_AFTER {
            fcntl_setpipe_size(&pipe_in, PIPE_SIZE).ok();
        }
        total = total.saturating_add(held);
        while held > 0 {
            let drain = || Ok(splice(&pipe_out, None, to, None, held, SpliceFlags::NONBLOCK)?);
            held -= to.async_io(Interest::WRITABLE, drain).await?;
        }
    }
}

#[cfg(not(target_os = "linux"))]
async fn move_all(from: &mut ReadHalf<'_>, to: &mut WriteHalf<'_>) -> io::Result<()> {
    tokio::io::copy(from, to).await.map(drop)
}
