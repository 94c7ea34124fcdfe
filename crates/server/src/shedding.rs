//! Turns connections away while the process can open no more files. They would wait in the kernel's queue otherwise,
//! with no answer.

use std::fs::File;
use std::io;

use futures_util::FutureExt;
use rustix::io::Errno;
use tokio::net::{TcpListener, TcpStream};

/// Whether `accept` failed for lack of a descriptor.
pub(crate) fn is_out_of_files(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

/// A descriptor that is held only so that it can be given up.
pub(crate) struct Spare(Option<File>);

impl Spare {
    pub(crate) fn new() -> Self {
        // If none can be had now, the next shortage tries again.
        Self(File::open("/dev/null").ok())
    }

    /// Accepts a waiting connection in the spare's place, and has `refuse` answer it. False if that took none.
    pub(crate) async fn shed<F>(&mut self, socket: &TcpListener, refuse: impl FnOnce(TcpStream) -> F) -> bool
    where
        F: Future<Output = ()>,
    {
        drop(self.0.take());
        let shed = match socket.accept().now_or_never() {
            Some(Ok((stream, _))) => {
                refuse(stream).await;
                true
            }
            Some(Err(_)) | None => false,
        };
        *self = Self::new();
        shed
    }
}
