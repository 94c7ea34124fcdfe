//! The three pipes that are a program's standard streams.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::OwnedFd;

/// The ends that the program gets.
pub(crate) struct ProgramEnds {
    pub(crate) stdin: OwnedFd,
    pub(crate) stdout: OwnedFd,
    pub(crate) stderr: OwnedFd,
}

impl ProgramEnds {
    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { stdin: self.stdin.try_clone()?, stdout: self.stdout.try_clone()?, stderr: self.stderr.try_clone()? })
    }
}

/// The ends that feed the program and read its output.
pub(crate) struct OwnEnds {
    pub(crate) stdin: PipeWriter,
    pub(crate) stdout: PipeReader,
    pub(crate) stderr: PipeReader,
}

pub(crate) fn open() -> io::Result<(OwnEnds, ProgramEnds)> {
    let (stdin_reader, stdin_writer) = io::pipe()?;
    let (stdout_reader, stdout_writer) = io::pipe()?;
    let (stderr_reader, stderr_writer) = io::pipe()?;
    let ours = OwnEnds { stdin: stdin_writer, stdout: stdout_reader, stderr: stderr_reader };
    let theirs = ProgramEnds { stdin: stdin_reader.into(), stdout: stdout_writer.into(), stderr: stderr_writer.into() };
    Ok((ours, theirs))
}
