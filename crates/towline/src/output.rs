//! Writing to the terminal. Text from a server is made harmless first, since it could hold escape sequences.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use towline_runs::Stream;

#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub(crate) struct Closed;

/// Writes bytes to standard output.
pub(crate) fn write(bytes: &[u8]) -> anyhow::Result<()> {
    write_to(io::stdout().lock(), bytes)
}

/// Writes a run's bytes, as they are, to the same stream of this process. A slow reader doesn't hold up Ctrl-C.
pub(crate) async fn copy(stream: Stream, bytes: Vec<u8>) -> anyhow::Result<()> {
    tokio::task::spawn_blocking(move || {
        if stream == Stream::Stdout { write(&bytes) } else { write_to(io::stderr().lock(), &bytes) }
    })
    .await?
}

fn write_to(mut output: impl Write, bytes: &[u8]) -> anyhow::Result<()> {
    output.write_all(bytes).and_then(|()| output.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Closed.into(),
        _ => anyhow::Error::new(error).context("could not write the output"),
    })
}

/// Writes a line to standard output: as it is to a file or a pipe, and harmless to a terminal.
pub(crate) fn line(text: impl Display) -> anyhow::Result<()> {
    let text = format!("{text}\n");
    write(if io::stdout().is_terminal() { visible(&text) } else { text }.as_bytes())
}

/// Writes a line to standard error. If that fails there is nowhere left to say so.
pub(crate) fn note(text: impl Display) {
    writeln!(io::stderr(), "{}", visible(&text.to_string())).ok();
}

/// `text` with the characters that would mislead its reader spelled out.
pub(crate) fn visible(text: &str) -> String {
    spell_out(text, |_, character| towline_gate::misleads(character))
}

/// The same for sentences, whose emoji and spaces are left whole.
pub(crate) fn prose(text: &str) -> String {
    spell_out(text, towline_gate::misleads_in_prose)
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

/// The first line of `text`, cut to `width` characters.
pub(crate) fn brief(text: &str, width: usize) -> String {
    let first = text.trim().lines().next().unwrap_or_default();
    if first.chars().count() > width { format!("{first:.0$}…", width - 1) } else { first.to_owned() }
}

/// Writes rows in aligned columns under a heading.
pub(crate) fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> anyhow::Result<()> {
    let cells = rows.into_iter().map(|row| row.map(|cell| visible(&cell).replace(['\n', '\t'], " ")));
    let rows: Vec<_> = std::iter::once(heading.map(String::from)).chain(cells).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let lines: Vec<_> = rows
        .iter()
        .map(|row| {
            row.iter()
                .zip(widths)
                .map(|(cell, width)| format!("{cell:width$}  "))
                .collect::<String>()
                .trim_end()
                .to_owned()
        })
        .collect();
    line(lines.join("\n"))
}

/// How long ago, in its largest unit.
pub(crate) fn age(since: jiff::Timestamp) -> String {
    match jiff::Timestamp::now().duration_since(since).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// The name that a unit variant has in the API.
pub(crate) fn name(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

/// Whether standard output may be coloured.
pub(crate) fn in_colour() -> bool {
    io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty())
}

/// The last ten lines of what a process printed, each on a new line and behind a margin.
pub(crate) fn tail(printed: &str) -> String {
    let lines: Vec<_> = printed.lines().collect();
    lines[lines.len().saturating_sub(10)..].iter().map(|line| format!("\n  | {line}")).collect()
}
