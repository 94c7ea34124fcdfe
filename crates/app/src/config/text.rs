//! Reads a file that a person wrote.

use std::io::Read;
use std::path::Path;

use super::ConfigError;

/// A config is a few hundred lines; more is a wrong path.
const MAX_BYTES: u64 = 8 << 20;

/// The file's text, whichever Unicode encoding an editor saved it in.
pub(super) fn read(path: &Path) -> Result<String, ConfigError> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| ConfigError::whole(path, error))? as u64 > MAX_BYTES {
        return Err(ConfigError::whole(path, "it is larger than 8 MiB, so it is hardly a config"));
    }
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map_err(|_| ConfigError::whole(path, "it is not valid UTF-16; save it as UTF-8"))
    };
    match bytes.as_slice() {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        // Without a mark, the first character is ASCII and tells the order.
        all @ [1..=127, 0, ..] => utf16(all, u16::from_le_bytes),
        all @ [0, 1..=127, ..] => utf16(all, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => str::from_utf8(rest).map(str::to_owned).map_err(|error| {
            let at = error.valid_up_to();
            ConfigError::at(
                path,
                &String::from_utf8_lossy(rest),
                Some(at..at),
                "this is not UTF-8; save the file as UTF-8",
            )
        }),
    }
}
