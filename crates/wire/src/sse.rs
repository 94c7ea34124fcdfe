//! Server-sent events: the frames that Towline writes, and a bounded parser for those that it reads.

/// A comment, which keeps a quiet stream from being given up.
pub const KEEP_ALIVE: &[u8] = b":\n\n";

/// One event. `data` holds no line break.
pub fn frame(id: Option<&str>, event: Option<&str>, data: &[u8]) -> Vec<u8> {
    let mut frame = Vec::with_capacity(data.len() + 64);
    for (field, value) in [("id: ", id), ("event: ", event)] {
        if let Some(value) = value {
            frame.extend_from_slice([field, value, "\n"].concat().as_bytes());
        }
    }
    for part in [b"data: ", data, b"\n\n"] {
        frame.extend_from_slice(part);
    }
    frame
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Event {
    pub id: Option<String>,
    pub name: Option<String>,
    pub data: Vec<u8>,
    /// Milliseconds to wait before the stream is opened again.
    pub retry: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
#[error("an event is larger than the limit of {0} bytes")]
pub struct TooLarge(usize);

pub struct Parser {
    limit: usize,
    line: Vec<u8>,
    event: Option<Event>,
    after_cr: bool,
}

impl Parser {
    pub fn new(limit: usize) -> Self {
        Self { limit, line: Vec::new(), event: None, after_cr: false }
    }

    /// Takes bytes from the front of `input` up to the end of the next event, or all of them.
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<Event>, TooLarge> {
        while let Some(&first) = input.first() {
            if std::mem::take(&mut self.after_cr) && first == b'\n' {
                *input = &input[1..];
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', input);
            let (part, rest) = input.split_at(end.unwrap_or(input.len()));
            self.after_cr = rest.first() == Some(&b'\r');
            *input = rest.get(1..).unwrap_or_default();
            if self.line.len() + part.len() + self.event.as_ref().map_or(0, |event| event.data.len())
                > self.limit.saturating_add(b"data: ".len())
            {
                return Err(TooLarge(self.limit));
            }
            self.line.extend_from_slice(part);
            if let Some(event) = end.and_then(|_| self.end_line()) {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    fn end_line(&mut self) -> Option<Event> {
        let line = std::mem::take(&mut self.line);
        if line.is_empty() {
            let mut event = self.event.take()?;
            event.data.pop();
            return Some(event);
        }
        let (field, value) = line.split_at(memchr::memchr(b':', &line).unwrap_or(line.len()));
        let value = value.get(1..).unwrap_or_default();
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match field {
            b"id" => self.event.get_or_insert_default().id = Some(String::from_utf8_lossy(value).into_owned()),
            b"event" => self.event.get_or_insert_default().name = Some(String::from_utf8_lossy(value).into_owned()),
            b"retry" => self.event.get_or_insert_default().retry = String::from_utf8_lossy(value).parse().ok(),
            b"data" => {
                let data = &mut self.event.get_or_insert_default().data;
                data.extend_from_slice(value);
                data.push(b'\n');
            }
            _ => {}
        }
        None
    }
}
