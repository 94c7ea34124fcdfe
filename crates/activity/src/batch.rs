//! The stored form of many records: a byte for the format's version, and then postcard's encoding, compressed with LZ4.

use std::hash::Hash;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use towline_store::{ActivityBatch, Error};

use crate::index::{Summary, Trigrams};
use crate::record::{Context, Details, Record};

const VERSION: u8 = 1;

/// A batch holds records of about this size together. A search that finds a match in it must unpack all of it.
pub(crate) const MAX_SIZE: usize = 1 << 20;
/// A smaller batch is searched about as fast as its trigrams are read, and so has none.
const MIN_SIZE_FOR_TRIGRAMS: usize = 16 << 10;
/// No batch comes near this, so a length above it is damage.
const MAX_UNPACKED: usize = 16 * MAX_SIZE;

/// Each record is the position of its context, and its details. The oldest is first.
#[derive(Serialize, Deserialize)]
pub(crate) struct Contents<C, D> {
    pub(crate) contexts: Vec<C>,
    pub(crate) records: Vec<(usize, D)>,
}

pub(crate) type Borrowed<'a> = Contents<Context<&'a str>, Details<&'a str>>;

pub(crate) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Damaged(format!("activity records that can't be read: {cause}"))
}

/// Encodes a value, after the format's version.
pub(crate) fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, vec![VERSION]).expect("every list here knows its length")
}

pub(crate) fn from_bytes<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Error> {
    postcard::from_bytes(after_version(bytes)?).map_err(damaged)
}

fn after_version(bytes: &[u8]) -> Result<&[u8], Error> {
    match bytes.split_first() {
        Some((&VERSION, rest)) => Ok(rest),
        _ => Err(damaged("their format is not known")),
    }
}

pub(crate) fn pack_records(records: &[Record]) -> ActivityBatch {
    let size = records.iter().map(Record::size).sum();
    pack(records.iter().map(|record| (&record.context, &record.details)), size)
}

/// `size` is that of all the records together.
fn pack<'a, S>(records: impl Iterator<Item = (&'a Context<S>, &'a Details<S>)>, size: usize) -> ActivityBatch
where
    S: AsRef<str> + Serialize + Eq + Hash + 'a,
{
    let mut contents = Contents { contexts: Vec::new(), records: Vec::new() };
    let mut positions = HashMap::default();
    for (context, details) in records {
        let position = *positions.entry(context).or_insert_with(|| {
            contents.contexts.push(context);
            contents.contexts.len() - 1
        });
        contents.records.push((position, details));
    }

    let trigrams = if size >= MIN_SIZE_FOR_TRIGRAMS { trigrams_of(&contents) } else { Vec::new() };
    let ends = || contents.records.iter().map(|(_, details)| details.ended_at());
    let encoded = postcard::to_allocvec(&contents).expect("every list here knows its length");
    let mut packed = vec![VERSION];
    packed.extend(lz4_flex::block::compress_prepend_size(&encoded));
    ActivityBatch {
        count: contents.records.len() as i64,
        size: size as i64,
        oldest_at: ends().min().unwrap_or_default(),
        newest_at: ends().max().unwrap_or_default(),
        summary: to_bytes(&Summary::of(&contents.contexts)),
        trigrams,
        records: packed,
    }
}

fn trigrams_of<S: AsRef<str>>(contents: &Contents<&Context<S>, &Details<S>>) -> Vec<u8> {
    let mut trigrams = Trigrams::new();
    for text in contents.contexts.iter().flat_map(|context| context.texts()) {
        trigrams.add(text);
    }
    for (_, details) in &contents.records {
        for text in details.contents().chain(details.ids()) {
            trigrams.add(text);
        }
    }
    trigrams.into_bytes()
}

/// Decompresses a batch's records. Every text of theirs stands in the result as it is.
pub(crate) fn unpack(packed: &[u8]) -> Result<Vec<u8>, Error> {
    let (length, compressed) = lz4_flex::block::uncompressed_size(after_version(packed)?).map_err(damaged)?;
    if length > MAX_UNPACKED {
        return Err(damaged("their length is impossible"));
    }
    lz4_flex::block::decompress(compressed, length).map_err(damaged)
}

pub(crate) fn decode(unpacked: &[u8]) -> Result<Borrowed<'_>, Error> {
    let contents: Borrowed = postcard::from_bytes(unpacked).map_err(damaged)?;
    if contents.records.iter().any(|(position, _)| *position >= contents.contexts.len()) {
        return Err(damaged("one has no context"));
    }
    Ok(contents)
}

/// Makes one batch of the packed records of several, which are given oldest first.
pub(crate) fn merge(parts: &[Vec<u8>], size: usize) -> Result<ActivityBatch, Error> {
    let unpacked = parts.iter().map(|part| unpack(part)).collect::<Result<Vec<_>, _>>()?;
    let decoded = unpacked.iter().map(|part| decode(part)).collect::<Result<Vec<_>, _>>()?;
    let mut records = Vec::new();
    for part in &decoded {
        records.extend(part.records.iter().map(|(position, details)| (&part.contexts[*position], details)));
    }
    Ok(pack(records.into_iter(), size))
}
