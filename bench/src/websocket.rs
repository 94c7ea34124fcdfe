//! A WebSocket client that leaves what it receives in place, in the caller's buffer. It offers no extensions.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::ops::Range;
use std::time::Duration;

const IO_TIMEOUT: Duration = Duration::from_secs(30);

const FIN: u8 = 0x80;
const MASKED: u8 = 0x80;
const TEXT: u8 = 1;
const BINARY: u8 = 2;
const CLOSE: u8 = 8;
const PING: u8 = 9;
const PONG: u8 = 10;

pub struct Socket<'a> {
    stream: TcpStream,
    buffer: &'a mut [u8],
    /// `buffer[parsed..filled]` has been received but not yet returned.
    parsed: usize,
    filled: usize,
}

impl<'a> Socket<'a> {
    /// Connects on loopback and shakes hands. `buffer` must have room for all that the connection will receive.
    pub fn open(port: u16, path: &str, bearer: Option<&str>, buffer: &'a mut [u8]) -> io::Result<Self> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(IO_TIMEOUT))?;
        stream.set_write_timeout(Some(IO_TIMEOUT))?;
        let authorization = bearer.map(|key| format!("Authorization: Bearer {key}\r\n")).unwrap_or_default();
        let request = format!(
            "GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n{authorization}\r\n"
        );
        stream.write_all(request.as_bytes())?;

        let mut socket = Socket { stream, buffer, parsed: 0, filled: 0 };
        while !socket.buffer[..socket.parsed].ends_with(b"\r\n\r\n") {
            socket.take(1)?;
        }
        if !socket.buffer.starts_with(b"HTTP/1.1 101") {
            let response = String::from_utf8_lossy(&socket.buffer[..socket.filled]);
            return Err(io::Error::other(format!("the upgrade was refused: {response:?}")));
        }
        Ok(socket)
    }

    pub fn send_text(&mut self, text: &str) -> io::Result<()> {
        self.send(TEXT, text.as_bytes())
    }

    /// Where the next message is in the buffer, or `None` once the server has closed.
    pub fn receive(&mut self) -> io::Result<Option<Range<usize>>> {
        let mut message: Option<Range<usize>> = None;
        loop {
            // websocketd hangs up without a close frame.
            if message.is_none() && self.parsed == self.filled && self.fill()? == 0 {
                return Ok(None);
            }
            let header = self.take(2)?.start;
            let (first, second) = (self.buffer[header], self.buffer[header + 1]);
            let length = match second {
                126 => self.take_number(2)?,
                127 => self.take_number(8)?,
                MASKED.. => return Err(io::Error::other("the server masked a frame")),
                short => short.into(),
            };
            let payload = self.take(length)?;
            match (first & !FIN, &mut message) {
                (TEXT | BINARY, None) => message = Some(payload),
                (0, Some(begun)) => {
                    self.buffer.copy_within(payload, begun.end);
                    begun.end += length;
                }
                (CLOSE, _) => return Ok(None),
                (PING, _) => {
                    let echo = self.buffer[payload].to_vec();
                    self.send(PONG, &echo)?;
                    continue;
                }
                (PONG, _) => continue,
                _ => return Err(io::Error::other(format!("an unexpected frame, starting {first:#04x}"))),
            }
            if first & FIN != 0 {
                return Ok(message);
            }
        }
    }

    /// The bytes of a message that [`Self::receive`] has returned.
    pub fn message(&self, place: Range<usize>) -> &[u8] {
        &self.buffer[place]
    }

    fn send(&mut self, opcode: u8, payload: &[u8]) -> io::Result<()> {
        let mut frame = vec![FIN | opcode];
        match u16::try_from(payload.len()).map_err(io::Error::other)? {
            short @ ..126 => frame.push(MASKED | short as u8),
            long => frame.extend([MASKED | 126].into_iter().chain(long.to_be_bytes())),
        }
        frame.extend([0; 4]); // a mask that changes nothing
        frame.extend(payload);
        self.stream.write_all(&frame)
    }

    fn take(&mut self, length: usize) -> io::Result<Range<usize>> {
        while self.filled - self.parsed < length {
            if self.fill()? == 0 {
                return Err(io::Error::other("the connection ended in mid-message"));
            }
        }
        self.parsed += length;
        Ok(self.parsed - length..self.parsed)
    }

    fn take_number(&mut self, length: usize) -> io::Result<usize> {
        let digits = self.take(length)?;
        Ok(self.buffer[digits].iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    fn fill(&mut self) -> io::Result<usize> {
        if self.filled == self.buffer.len() {
            return Err(io::Error::other("the server sent far more than was expected"));
        }
        let length = self.stream.read(&mut self.buffer[self.filled..])?;
        self.filled += length;
        Ok(length)
    }
}
