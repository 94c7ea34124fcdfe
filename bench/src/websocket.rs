//! A WebSocket client that leaves what it receives in place, in the caller's buffer.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::ops::Range;
use std::time::Duration;

const IO_TIMEOUT: Duration = Duration::from_secs(30);

const FIN: u8 = 0x80;
const COMPRESSED: u8 = 0x40;
const MASKED: u8 = 0x80;
const TEXT: u8 = 1;
const BINARY: u8 = 2;
const CLOSE: u8 = 8;
const PING: u8 = 9;
const PONG: u8 = 10;
const LONGEST_HEADER: usize = 14;

/// Not random, but not zero either, so both ends do the work of masking.
const MASK: [u8; 4] = [0x37, 0xfa, 0x21, 0x3d];

/// What the handshake asks for. It fails unless the server agrees to all of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Offer {
    Nothing,
    /// The subprotocol `mcp`.
    Mcp,
    /// Also permessage-deflate, in a browser's words. Messages go out as stored blocks, which the server must inflate.
    /// A compressed message from the server is an error.
    McpAndDeflate,
}

pub struct Socket<'a> {
    stream: TcpStream,
    deflates: bool,
    buffer: &'a mut [u8],
    /// `buffer[parsed..filled]` has been received but not yet returned.
    parsed: usize,
    filled: usize,
}

impl<'a> Socket<'a> {
    /// Connects on loopback and shakes hands. `buffer` must hold all that arrives between calls of [`Self::forget`].
    pub fn open(port: u16, path: &str, bearer: Option<&str>, offer: Offer, buffer: &'a mut [u8]) -> io::Result<Self> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(IO_TIMEOUT))?;
        stream.set_write_timeout(Some(IO_TIMEOUT))?;
        let authorization = bearer.map(|key| format!("Authorization: Bearer {key}\r\n")).unwrap_or_default();
        let deflates = offer == Offer::McpAndDeflate;
        let protocol = if offer == Offer::Nothing { "" } else { "Sec-WebSocket-Protocol: mcp\r\n" };
        let extension =
            if deflates { "Sec-WebSocket-Extensions: permessage-deflate; client_max_window_bits\r\n" } else { "" };
        let request = format!(
            "GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\
             {authorization}{protocol}{extension}\r\n"
        );
        stream.write_all(request.as_bytes())?;

        let mut socket = Socket { stream, deflates, buffer, parsed: 0, filled: 0 };
        while !socket.buffer[..socket.parsed].ends_with(b"\r\n\r\n") {
            socket.take(1)?;
        }
        if !socket.buffer.starts_with(b"HTTP/1.1 101") {
            let response = String::from_utf8_lossy(&socket.buffer[..socket.filled]);
            return Err(io::Error::other(format!("the upgrade was refused: {response:?}")));
        }
        let head = String::from_utf8_lossy(&socket.buffer[..socket.parsed]).to_ascii_lowercase();
        if !head.contains(&protocol.to_ascii_lowercase())
            || head.contains("sec-websocket-extensions: permessage-deflate") != deflates
        {
            return Err(io::Error::other(format!("the server did not agree to what was offered: {head:?}")));
        }
        Ok(socket)
    }

    pub fn send_text(&mut self, text: &str) -> io::Result<()> {
        if !self.deflates {
            return self.send(TEXT, text.as_bytes());
        }
        // One stored block, and the first byte of the empty one that ends a message (RFC 7692, 7.2.3.3).
        let length = u16::try_from(text.len()).map_err(io::Error::other)?;
        let blocks = [&[0][..], &length.to_le_bytes(), &(!length).to_le_bytes(), text.as_bytes(), &[0]].concat();
        self.send(COMPRESSED | TEXT, &blocks)
    }

    /// Sends a pong unasked, which keeps a socket alive while nobody reads its pings.
    pub fn heartbeat(&mut self) -> io::Result<()> {
        self.send(PONG, &[])
    }

    pub fn close(mut self) -> io::Result<()> {
        self.send(CLOSE, &[])?;
        self.receive().map(drop)
    }

    /// Frees the room of all messages that [`Self::receive`] has returned.
    pub fn forget(&mut self) {
        self.buffer.copy_within(self.parsed..self.filled, 0);
        (self.parsed, self.filled) = (0, self.filled - self.parsed);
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
        let mut frame = Vec::with_capacity(LONGEST_HEADER + payload.len());
        frame.push(FIN | opcode);
        match u16::try_from(payload.len()) {
            Ok(short @ ..126) => frame.push(MASKED | short as u8),
            Ok(long) => frame.extend([MASKED | 126].into_iter().chain(long.to_be_bytes())),
            Err(_) => frame.extend([MASKED | 127].into_iter().chain((payload.len() as u64).to_be_bytes())),
        }
        frame.extend(MASK);
        let start = frame.len();
        frame.extend(payload);
        mask(&mut frame[start..]);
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

/// A word at a time, so that it compiles to vector instructions.
fn mask(payload: &mut [u8]) {
    let (words, rest) = payload.as_chunks_mut();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(MASK)).to_ne_bytes();
    }
    for (byte, key) in rest.iter_mut().zip(MASK) {
        *byte ^= key;
    }
}
