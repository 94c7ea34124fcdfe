//! The yardstick for a gateway: it copies HTTP bodies to a child's stdin, and the child's reply lines back.
//! Each connection gets a thread and a child. It parses no JSON, keeps no sessions and checks nothing, so it serves
//! only the benchmark's own clients.
//!
//! Usage: `bench-relay PORT COMMAND`. It binds 127.0.0.1.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::{env, thread};

const READ_BUFFER_BYTES: usize = 64 * 1024;
/// The benchmark's clients start every request with these bytes, and no notification.
const REQUEST_PREFIX: &[u8] = br#"{"jsonrpc":"2.0","id""#;

fn main() -> io::Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let [port, command] = args.as_slice() else {
        return Err(io::Error::other("usage: bench-relay PORT COMMAND"));
    };
    let listener = TcpListener::bind(format!("127.0.0.1:{port}"))?;
    for socket in listener.incoming() {
        let socket = socket?;
        let mut child = Command::new(command).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        thread::spawn(move || {
            // An error ends only this connection, and its client reports that.
            let _ = serve(&socket, &mut child);
            child.wait()
        });
    }
    Ok(())
}

fn serve(mut socket: &TcpStream, child: &mut Child) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut to_child = child.stdin.take().expect("stdin is piped");
    let stdout = child.stdout.take().expect("stdout is piped");
    let mut from_child = BufReader::with_capacity(READ_BUFFER_BYTES, stdout);
    let mut from_client = BufReader::with_capacity(READ_BUFFER_BYTES, socket);
    // The buffers are reused, so that a call allocates nothing.
    let mut line = String::new();
    let mut body = Vec::new();
    let mut reply = Vec::new();
    while let Some(length) = read_head(&mut from_client, &mut line)? {
        body.resize(length, 0);
        from_client.read_exact(&mut body)?;
        body.push(b'\n');
        to_child.write_all(&body)?;
        if !body.starts_with(REQUEST_PREFIX) {
            socket.write_all(b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")?;
            continue;
        }
        body.clear();
        from_child.read_until(b'\n', &mut body)?;
        reply.clear();
        write!(reply, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n", body.len())?;
        reply.extend_from_slice(&body);
        socket.write_all(&reply)?;
    }
    Ok(())
}

/// Reads a request up to its body, and returns the body's length, or `None` if the client has closed.
fn read_head(client: &mut impl BufRead, line: &mut String) -> io::Result<Option<usize>> {
    let mut length = 0;
    loop {
        line.clear();
        if client.read_line(line)? == 0 {
            return Ok(None);
        }
        if line == "\r\n" {
            return Ok(Some(length));
        }
        if let Some(value) = line.strip_prefix("Content-Length:") {
            length = value.trim().parse().unwrap_or(0);
        }
    }
}
