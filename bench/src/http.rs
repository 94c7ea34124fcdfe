//! A client for Streamable HTTP, on one keep-alive connection.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use crate::Result;

const IO_TIMEOUT: Duration = Duration::from_secs(10);
const READ_BUFFER_BYTES: usize = 64 * 1024;

pub struct Connection {
    address: SocketAddr,
    path: String,
    /// These header lines are sent with every request.
    headers: String,
    stream: Option<BufReader<TcpStream>>,
}

impl Connection {
    /// It connects with its first request.
    pub fn new(address: SocketAddr, host: &str, path: &str, bearer: Option<&str>) -> Self {
        let mut connection = Connection { address, path: path.to_owned(), headers: String::new(), stream: None };
        connection.add_header("Host", host);
        connection.add_header("Content-Type", "application/json");
        connection.add_header("Accept", "application/json, text/event-stream");
        if let Some(bearer) = bearer {
            connection.add_header("Authorization", &format!("Bearer {bearer}"));
        }
        connection
    }

    pub fn add_header(&mut self, name: &str, value: &str) {
        self.headers += &format!("{name}: {value}\r\n");
    }

    /// Sends a request and reads its response. It reconnects first if the last one failed or closed the connection.
    pub fn exchange(&mut self, method: &str, body: &str) -> Result<Response> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => self.connect()?,
        };
        let request =
            format!("{method} {} HTTP/1.1\r\n{}Content-Length: {}\r\n\r\n{body}", self.path, self.headers, body.len());
        stream.get_mut().write_all(request.as_bytes())?;
        let response = read_response(&mut stream)?;
        if !response.closes {
            self.stream = Some(stream);
        }
        if !(200..300).contains(&response.status) {
            return Err(format!("HTTP {}: {:.200}", response.status, response.body).into());
        }
        Ok(response)
    }

    fn connect(&self) -> Result<BufReader<TcpStream>> {
        let stream = TcpStream::connect_timeout(&self.address, IO_TIMEOUT)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(IO_TIMEOUT))?;
        stream.set_write_timeout(Some(IO_TIMEOUT))?;
        Ok(BufReader::with_capacity(READ_BUFFER_BYTES, stream))
    }
}

#[derive(Default)]
pub struct Response {
    status: u16,
    pub session_id: Option<String>,
    is_event_stream: bool,
    closes: bool,
    body: String,
}

impl Response {
    pub fn into_messages(self) -> Vec<String> {
        if self.is_event_stream { event_data(&self.body) } else { vec![self.body] }
    }
}

/// Reads one whole response. An event stream is read to its end, so that the connection can be reused.
fn read_response(stream: &mut impl BufRead) -> Result<Response> {
    let status_line = read_line(stream)?;
    let status = status_line.split(' ').nth(1).ok_or("bad status line")?.parse()?;
    let mut response = Response { status, ..Response::default() };
    let mut length = None;
    let mut chunked = false;
    while let Some((name, value)) = read_line(stream)?.split_once(':') {
        let value = value.trim();
        match name.to_ascii_lowercase().as_str() {
            "content-length" => length = Some(value.parse()?),
            "transfer-encoding" => chunked = value.eq_ignore_ascii_case("chunked"),
            "content-type" => response.is_event_stream = value.starts_with("text/event-stream"),
            "connection" => response.closes = value.eq_ignore_ascii_case("close"),
            "mcp-session-id" => response.session_id = Some(value.to_owned()),
            _ => {}
        }
    }
    let mut body = Vec::new();
    if chunked {
        read_chunks(stream, &mut body)?;
    } else if let Some(length) = length {
        read_more(stream, length, &mut body)?;
    } else if status != 204 {
        stream.read_to_end(&mut body)?;
        response.closes = true;
    }
    response.body = String::from_utf8(body)?;
    Ok(response)
}

fn read_chunks(stream: &mut impl BufRead, body: &mut Vec<u8>) -> Result<()> {
    loop {
        let size_line = read_line(stream)?;
        let digits = size_line.split(';').next().unwrap_or("");
        let size = usize::from_str_radix(digits, 16)?;
        if size == 0 {
            break;
        }
        read_more(stream, size, body)?;
        read_line(stream)?;
    }
    // Trailers may follow, up to an empty line.
    while !read_line(stream)?.is_empty() {}
    Ok(())
}

fn read_line(stream: &mut impl BufRead) -> Result<String> {
    let mut line = String::new();
    if stream.read_line(&mut line)? == 0 {
        return Err("connection closed".into());
    }
    line.truncate(line.trim_end().len());
    Ok(line)
}

fn read_more(stream: &mut impl BufRead, length: usize, body: &mut Vec<u8>) -> Result<()> {
    let start = body.len();
    body.resize(start + length, 0);
    stream.read_exact(&mut body[start..])?;
    Ok(())
}

/// Returns the data of each event in an event stream.
fn event_data(body: &str) -> Vec<String> {
    let mut events = Vec::new();
    let mut data = String::new();
    for line in body.lines() {
        if let Some(part) = line.strip_prefix("data:") {
            data.push_str(part);
        } else if line.is_empty() && !data.is_empty() {
            events.push(std::mem::take(&mut data));
        }
    }
    events
}
