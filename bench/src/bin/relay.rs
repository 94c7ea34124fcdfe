//! The floor for a gateway: copies HTTP bodies to a child's stdin and its reply lines back.
//! One thread and one child per connection; no JSON parsing, sessions or checks. Only for `bench-load`.
//!
//! Usage: `bench-relay PORT COMMAND` (binds 127.0.0.1)

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

fn serve(mut socket: &TcpStream, child: &mut Child) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut stdin = child.stdin.take().expect("stdin is piped");
    let mut stdout = BufReader::with_capacity(1 << 16, child.stdout.take().expect("stdout is piped"));
    let mut input = BufReader::with_capacity(1 << 16, socket);
    let (mut line, mut body, mut reply) = (String::new(), Vec::new(), Vec::new());
    loop {
        let mut length = 0;
        loop {
            line.clear();
            if input.read_line(&mut line)? == 0 {
                return Ok(());
            } else if line == "\r\n" {
                break;
            } else if let Some(value) = line.strip_prefix("Content-Length:") {
                length = value.trim().parse().unwrap_or(0);
            }
        }
        body.resize(length, 0);
        input.read_exact(&mut body)?;
        body.push(b'\n');
        stdin.write_all(&body)?;
        if !body.starts_with(br#"{"jsonrpc":"2.0","id""#) {
            socket.write_all(b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")?;
            continue;
        }
        body.clear();
        stdout.read_until(b'\n', &mut body)?;
        reply.clear();
        write!(reply, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n", body.len())?;
        reply.extend_from_slice(&body);
        socket.write_all(&reply)?;
    }
}

fn main() -> io::Result<()> {
    let args: Vec<String> = std::env::args().collect();
    for socket in TcpListener::bind(format!("127.0.0.1:{}", args[1]))?.incoming() {
        let socket = socket?;
        let mut child = Command::new(&args[2]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        std::thread::spawn(move || {
            let _ = serve(&socket, &mut child);
            child.wait()
        });
    }
    Ok(())
}
