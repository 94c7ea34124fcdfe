//! Reads a file however it was saved, and puts lines into it without touching another byte.

/// Windows-1252 from 0x80 to 0x9F. All its other bytes are their own code points.
const HIGH: [char; 32] = [
    '€', '\u{81}', '‚', 'ƒ', '„', '…', '†', '‡', 'ˆ', '‰', 'Š', '‹', 'Œ', '\u{8d}', 'Ž', '\u{8f}', '\u{90}', '‘', '’',
    '“', '”', '•', '–', '—', '˜', '™', 'š', '›', 'œ', '\u{9d}', 'ž', 'Ÿ',
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encoding {
    Utf8,
    /// UTF-8 with bytes that are not.
    Mixed,
    Windows1252,
    Utf16 {
        big_endian: bool,
    },
}

fn from_1252(byte: u8) -> char {
    HIGH.get(usize::from(byte).wrapping_sub(0x80)).copied().unwrap_or(byte.into())
}

impl Encoding {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        match bytes {
            // Without a mark, the first character is ASCII and tells the order.
            [0xFF, 0xFE, ..] | [1..=127, 0, ..] => Self::Utf16 { big_endian: false },
            [0xFE, 0xFF, ..] | [0, 1..=127, ..] => Self::Utf16 { big_endian: true },
            _ if str::from_utf8(bytes).is_ok() => Self::Utf8,
            _ if bytes.utf8_chunks().all(|chunk| chunk.valid().is_ascii()) => Self::Windows1252,
            _ => Self::Mixed,
        }
    }

    /// The bytes, or the pairs of them.
    fn units(self, bytes: &[u8]) -> impl Iterator<Item = u16> {
        bytes.chunks_exact(self.width()).map(move |unit| match (self, unit) {
            (Self::Utf16 { big_endian: true }, &[high, low]) | (_, &[low, high]) => u16::from_le_bytes([low, high]),
            _ => unit[0].into(),
        })
    }

    fn width(self) -> usize {
        if matches!(self, Self::Utf16 { .. }) { 2 } else { 1 }
    }

    /// The text, with no byte-order mark and with `\n` for every end of a line.
    pub(crate) fn decode(self, bytes: &[u8]) -> String {
        let mut text = String::with_capacity(bytes.len());
        match (self, str::from_utf8(bytes)) {
            (Self::Utf16 { .. }, _) => {
                text.extend(char::decode_utf16(self.units(bytes)).map(|it| it.unwrap_or(char::REPLACEMENT_CHARACTER)));
            }
            (_, Ok(whole)) => text.push_str(whole),
            _ => bytes.utf8_chunks().for_each(|chunk| {
                text.push_str(chunk.valid());
                text.extend(chunk.invalid().iter().copied().map(from_1252));
            }),
        }
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
    }

    fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Utf8 | Self::Mixed => text.into(),
            Self::Utf16 { big_endian: true } => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Self::Utf16 { big_endian: false } => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            // Markdown has a way to write any other character.
            Self::Windows1252 => text
                .chars()
                .flat_map(|character| match (0..=u8::MAX).find(|byte| from_1252(*byte) == character) {
                    Some(byte) => vec![byte],
                    None => format!("&#{};", u32::from(character)).into(),
                })
                .collect(),
        }
    }
}

/// `bytes` with each text after the line of its number, with the file's own line ends. The numbers ascend.
pub(crate) fn insert(bytes: &[u8], additions: &[(usize, String)]) -> Vec<u8> {
    let (encoding, [cr, lf]) = (Encoding::of(bytes), [b'\r', b'\n'].map(u16::from));
    let units: Vec<_> = encoding.units(bytes).collect();
    let is_end = |at: &usize| units[*at] == lf || (units[*at] == cr && units.get(at + 1) != Some(&lf));
    let ends: Vec<_> = (0..units.len()).filter(is_end).map(|at| at + 1).collect();
    let newline = match ends.first().map(|end| &units[..*end]) {
        Some([.., 13, 10]) => "\r\n",
        Some([.., 13]) => "\r",
        _ => "\n",
    };
    let (mut edited, mut copied, mut in_line) = (Vec::new(), 0, !units.is_empty() && ends.last() != Some(&units.len()));
    for (line, text) in additions {
        let end = ends.get(line.saturating_sub(1)).copied().unwrap_or(units.len());
        edited.extend(&bytes[copied..end * encoding.width()]);
        copied = end * encoding.width();
        let lead = if end == units.len() && std::mem::take(&mut in_line) { "\n" } else { "" };
        edited.extend(encoding.encode(&format!("{lead}{text}\n").replace('\n', newline)));
    }
    [&edited, &bytes[copied..]].concat()
}
