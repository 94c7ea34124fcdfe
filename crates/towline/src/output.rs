//! Writing to the terminal. Text from a server is made harmless first, since it could hold escape sequences.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use tabwriter::TabWriter;
use towline_runs::Stream;

#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub(crate) struct Closed;

/// Writes bytes to standard output.
pub(crate) fn write(bytes: &[u8]) -> anyhow::Result<()> {
    write_to(io::stdout().lock(), bytes)
}

/// Writes text that has been made harmless to standard error.
pub(crate) fn write_aside(text: &str) -> anyhow::Result<()> {
    // As for a note, there is nowhere left to tell of a failure, and the reply may still have a reader.
    match write_to(io::stderr().lock(), text.as_bytes()) {
        Err(error) if error.is::<Closed>() => Ok(()),
        written => written,
    }
}

/// Writes a run's bytes, as they are, to the same stream of this process. A slow reader doesn't hold up Ctrl-C.
pub(crate) async fn copy(stream: Stream, bytes: Vec<u8>) -> anyhow::Result<()> {
    tokio::task::spawn_blocking(move || {
        if stream == Stream::Stdout { write(&bytes) } else { write_to(io::stderr().lock(), &bytes) }
    })
    .await?
}

fn write_to(mut output: impl Write, bytes: &[u8]) -> anyhow::Result<()> {
    let written = output.write_all(bytes).and_then(|()| output.flush());
    match written {
        Ok(()) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        Err(error) => Err(anyhow::Error::new(error).context("could not write the output")),
    }
}

/// Writes a line to standard output: as it is to a file or a pipe, and harmless to a terminal.
pub(crate) fn line(text: impl Display) -> anyhow::Result<()> {
    let mut text = format!("{text}\n");
    if io::stdout().is_terminal() {
        text = visible(&text);
    }
    write(text.as_bytes())
}

/// Writes a line to standard error. If that fails there is nowhere left to say so.
pub(crate) fn note(text: impl Display) {
    writeln!(io::stderr(), "{}", visible(&text.to_string())).ok();
}

/// Writes a warning to standard error.
pub(crate) fn warn(text: impl Display) {
    note(format_args!("warning: {text}"));
}

/// Returns `text` with the characters that would mislead its reader spelled out.
pub(crate) fn visible(text: &str) -> String {
    spell_out(text, |_, character| towline_base::misleads(character))
}

/// Does the same as [`visible`], and spells out line breaks too.
pub(crate) fn one_line(text: &str) -> String {
    visible(text).replace('\n', "\\n")
}

/// Does the same as [`visible`] for sentences, whose emoji and spaces are left whole.
pub(crate) fn prose(text: &str) -> String {
    spell_out(text, towline_base::misleads_in_prose)
}

/// `misleads` is given each character, after the one before it.
fn spell_out(text: &str, misleads: impl Fn(Option<char>, char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut previous = None;
    for character in text.replace("\r\n", "\n").chars() {
        if misleads(previous, character) {
            shown.extend(character.escape_unicode());
        } else {
            shown.push(character);
        }
        previous = Some(character);
    }
    shown
}

/// Returns the first line of `text`, cut to `length` characters. It ends in an ellipsis if anything was left out.
pub(crate) fn brief(text: &str, length: usize) -> String {
    let first_line = text.trim().lines().next().unwrap_or_default();
    if first_line == text.trim() && first_line.chars().count() <= length {
        return first_line.to_owned();
    }
    let start: String = first_line.chars().take(length - 1).collect();
    format!("{start}…")
}

/// Writes rows in aligned columns under a heading.
pub(crate) fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> anyhow::Result<()> {
    line(render_table(heading, rows)?)
}

fn render_table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> anyhow::Result<String> {
    let mut writer = TabWriter::new(Vec::new()).minwidth(0).padding(2);
    writeln!(writer, "{}", heading.join("\t"))?;
    for row in rows {
        let cells = row.map(|cell| visible(&cell).replace(['\n', '\t'], " "));
        writeln!(writer, "{}", cells.join("\t"))?;
    }
    let aligned = String::from_utf8(writer.into_inner()?)?;
    // A row whose last cell is empty ends in padding.
    let lines: Vec<&str> = aligned.lines().map(str::trim_end).collect();
    Ok(lines.join("\n"))
}

/// Returns a table's cell for a value that may be missing.
pub(crate) fn or_dash(value: Option<impl Display>) -> String {
    match value {
        Some(value) => value.to_string(),
        None => "-".to_owned(),
    }
}

/// Says how long ago something happened, in one unit.
pub(crate) fn age(since: jiff::Timestamp) -> String {
    span(jiff::Timestamp::now().duration_since(since).as_secs())
}

/// Says how long something took, in one unit.
pub(crate) fn span(seconds: i64) -> String {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;

    let seconds = seconds.max(0);
    if seconds < 2 * MINUTE {
        format!("{seconds} s")
    } else if seconds < 2 * HOUR {
        format!("{} min", seconds / MINUTE)
    } else if seconds < 2 * DAY {
        format!("{} h", seconds / HOUR)
    } else {
        format!("{} days", seconds / DAY)
    }
}

/// Formats a point in time, to the second.
pub(crate) fn timestamp(at: jiff::Timestamp) -> String {
    format!("{at:.0}")
}

pub(crate) fn cpu_time(seconds: f64) -> String {
    format!("{seconds:.1} s")
}

pub(crate) fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", bytes.div_ceil(1 << 20))
}

/// Joins items with commas.
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

/// Returns the name that a unit variant has in the API.
pub(crate) fn name(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

/// Says whether standard output may be coloured.
pub(crate) fn in_colour() -> bool {
    io::stdout().is_terminal() && user_allows_colour()
}

pub(crate) fn user_allows_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Returns the last ten lines of what a process printed, each on a new line and behind a margin.
pub(crate) fn tail(printed: &str) -> String {
    let lines: Vec<&str> = printed.lines().collect();
    let first = lines.len().saturating_sub(10);
    lines[first..].iter().map(|line| format!("\n  | {line}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_by_their_width_on_screen_and_a_cell_stays_in_its_place() {
        let rows = [["日本語", "wide"], ["e\u{301}", "combined"], ["a\tb\nc", ""]];
        let table = render_table(["ID", "NOTE"], rows.map(|row| row.map(String::from))).unwrap();
        assert_eq!(table, "ID      NOTE\n日本語  wide\ne\u{301}       combined\na b c");
    }
}
