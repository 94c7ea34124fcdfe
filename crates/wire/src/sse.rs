//! Server-sent events: the frames that Towline writes, and a bounded parser for those that it reads.

/// A comment, which keeps a quiet stream from being given up.
pub const KEEP_ALIVE: &[u8] = b":\n\n";

/// Makes one event. `data` must hold no line break.
pub fn frame(id: Option<&str>, event: Option<&str>, data: &[u8]) -> Vec<u8> {
    let mut frame = Vec::with_capacity(data.len() + 64);
    if let Some(id) = id {
        push_field(&mut frame, "id", id.as_bytes());
    }
    if let Some(event) = event {
        push_field(&mut frame, "event", event.as_bytes());
    }
    push_field(&mut frame, "data", data);
    frame.push(b'\n');
    frame
}

fn push_field(frame: &mut Vec<u8>, name: &str, value: &[u8]) {
    frame.extend_from_slice(name.as_bytes());
    frame.extend_from_slice(b": ");
    frame.extend_from_slice(value);
    frame.push(b'\n');
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Event {
    pub id: Option<String>,
    pub name: Option<String>,
    pub data: Vec<u8>,
    /// This says how many milliseconds to wait before the stream is opened again.
    pub retry: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
#[error("an event is larger than the limit of {0} bytes")]
pub struct TooLarge(usize);

pub struct Parser {
    limit: usize,
    line: Vec<u8>,
    event: Option<Event>,
    /// The last line ended in a carriage return, so a line feed that follows belongs to it.
    after_cr: bool,
}

impl Parser {
    pub fn new(limit: usize) -> Self {
        Self { limit, line: Vec::new(), event: None, after_cr: false }
    }

    /// Takes bytes from the front of `input` up to the end of the next event, or all of them.
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<Event>, TooLarge> {
        while let Some(&first) = input.first() {
            if self.after_cr && first == b'\n' {
                self.after_cr = false;
                *input = &input[1..];
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', input);
            let (part, rest) = input.split_at(end.unwrap_or(input.len()));
            self.after_cr = rest.first() == Some(&b'\r');
            *input = rest.get(1..).unwrap_or_default();
            if self.held() + part.len() > self.limit.saturating_add(b"data: ".len()) {
                return Err(TooLarge(self.limit));
            }
            self.line.extend_from_slice(part);
            if end.is_some()
                && let Some(event) = self.end_line()
            {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// Counts the bytes that are held of the event that has not ended.
    fn held(&self) -> usize {
        let data = self.event.as_ref().map_or(0, |event| event.data.len());
        data + self.line.len()
    }

    /// Acts on the line that has just ended. An empty line ends the event, which is then returned.
    fn end_line(&mut self) -> Option<Event> {
        let line = std::mem::take(&mut self.line);
        if line.is_empty() {
            let mut event = self.event.take()?;
            // Each line of data was stored with a line feed, and the last must not keep it.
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
