//! Turns connections away while the process can open no more files. They would wait in the kernel's queue otherwise,
//! with no answer.

use std::fs::File;
use std::io;

use axum::http::StatusCode;
use futures_util::FutureExt;
use rustix::io::Errno;
use tokio::net::{TcpListener, TcpStream};
use towline_app::open_files;

use crate::Problem;

/// Whether `accept` failed for lack of a descriptor.
pub(crate) fn is_out_of_files(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

/// What a client is told when there is no descriptor for its connection.
pub(crate) fn lack_of_files() -> Problem {
    let limit = open_files::limit();
    let advice = open_files::ADVICE;
    let detail = format!("the daemon may open {limit} files, too few for more connections; try again, or {advice}");
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
}

/// A descriptor that is held only so that it can be given up.
pub(crate) struct SpareFile(Option<File>);

impl SpareFile {
    pub(crate) fn new() -> Self {
        // If none can be had now, the next shortage tries again.
        Self(File::open("/dev/null").ok())
    }

    /// Accepts a waiting connection in the spare's place, and has `refuse` answer it. Returns whether there was one.
    pub(crate) async fn shed<F>(&mut self, socket: &TcpListener, refuse: impl FnOnce(TcpStream) -> F) -> bool
    where
        F: Future<Output = ()>,
    {
        self.0 = None;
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
