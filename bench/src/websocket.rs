//! A WebSocket client that leaves what it receives in the caller's buffer, so that copying is not timed.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::ops::Range;
use std::time::Duration;

const IO_TIMEOUT: Duration = Duration::from_secs(30);

// The first byte of a frame holds this flag and an opcode.
const FIN: u8 = 0x80;
const CONTINUATION: u8 = 0;
const TEXT: u8 = 1;
const BINARY: u8 = 2;
const CLOSE: u8 = 8;
const PING: u8 = 9;
const PONG: u8 = 10;

// The second byte holds this flag, and either a length or the size of a length that follows.
const MASKED: u8 = 0x80;
const LENGTH_IN_2_BYTES: u8 = 126;
const LENGTH_IN_8_BYTES: u8 = 127;

/// The mask is not random, but it is not zero either, so both ends do the work of masking.
const MASK: [u8; 4] = [0x37, 0xfa, 0x21, 0x3d];

pub struct Socket<'a> {
    stream: TcpStream,
    buffer: &'a mut [u8],
    /// `buffer[parsed..filled]` has been received but not yet returned.
    parsed: usize,
    filled: usize,
}

struct Frame {
    opcode: u8,
    ends_message: bool,
    payload: Range<usize>,
}

impl<'a> Socket<'a> {
    /// Connects on loopback and shakes hands. `buffer` must hold all that the server will send.
    pub fn open(port: u16, path: &str, bearer: Option<&str>, buffer: &'a mut [u8]) -> io::Result<Self> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(IO_TIMEOUT))?;
        stream.set_write_timeout(Some(IO_TIMEOUT))?;
        let authorization = match bearer {
            Some(key) => format!("Authorization: Bearer {key}\r\n"),
            None => String::new(),
        };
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

    /// Returns where the next message is in the buffer, or `None` once the server has closed.
    pub fn receive(&mut self) -> io::Result<Option<Range<usize>>> {
        let mut message: Option<Range<usize>> = None;
        loop {
            // websocketd hangs up without a close frame.
            if message.is_none() && self.parsed == self.filled && self.fill()? == 0 {
                return Ok(None);
            }
            let frame = self.take_frame()?;
            match (frame.opcode, &mut message) {
                (TEXT | BINARY, None) => message = Some(frame.payload),
                (CONTINUATION, Some(begun)) => {
                    let length = frame.payload.len();
                    self.buffer.copy_within(frame.payload, begun.end);
                    begun.end += length;
                }
                (CLOSE, _) => return Ok(None),
                (PING, _) => {
                    let payload = self.buffer[frame.payload].to_vec();
                    self.send(PONG, &payload)?;
                    continue;
                }
                (PONG, _) => continue,
                (opcode, _) => return Err(io::Error::other(format!("an unexpected frame, of type {opcode:#04x}"))),
            }
            if frame.ends_message {
                return Ok(message);
            }
        }
    }

    /// Returns the bytes of a message that [`Self::receive`] has found.
    pub fn message(&self, range: Range<usize>) -> &[u8] {
        &self.buffer[range]
    }

    fn send(&mut self, opcode: u8, payload: &[u8]) -> io::Result<()> {
        let length = u16::try_from(payload.len()).map_err(|_| io::Error::other("the message is too long to send"))?;
        let mut frame = vec![FIN | opcode];
        if length < u16::from(LENGTH_IN_2_BYTES) {
            frame.push(MASKED | length as u8);
        } else {
            frame.push(MASKED | LENGTH_IN_2_BYTES);
            frame.extend(length.to_be_bytes());
        }
        frame.extend(MASK);
        for (index, byte) in payload.iter().enumerate() {
            frame.push(byte ^ MASK[index % MASK.len()]);
        }
        self.stream.write_all(&frame)
    }

    fn take_frame(&mut self) -> io::Result<Frame> {
        let [first, second] = self.take_array()?;
        let length = match second {
            LENGTH_IN_2_BYTES => usize::from(u16::from_be_bytes(self.take_array()?)),
            LENGTH_IN_8_BYTES => u64::from_be_bytes(self.take_array()?) as usize,
            MASKED.. => return Err(io::Error::other("the server masked a frame")),
            length => usize::from(length),
        };
        let payload = self.take(length)?;
        Ok(Frame { opcode: first & !FIN, ends_message: first & FIN != 0, payload })
    }

    fn take_array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let range = self.take(N)?;
        let mut bytes = [0; N];
        bytes.copy_from_slice(&self.buffer[range]);
        Ok(bytes)
    }

    /// Waits for `length` more bytes, and returns where they are in the buffer.
    fn take(&mut self, length: usize) -> io::Result<Range<usize>> {
        while self.filled - self.parsed < length {
            if self.fill()? == 0 {
                return Err(io::Error::other("the connection ended in mid-message"));
            }
        }
        let start = self.parsed;
        self.parsed += length;
        Ok(start..self.parsed)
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
