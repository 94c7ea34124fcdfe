//! The records that wait for the writer. When there is no room for one, it is counted instead.

use crate::now;
use crate::record::Record;

pub(crate) const MAX_RECORDS: usize = 50_000;
const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct Queue {
    records: Vec<Record>,
    bytes: usize,
    gap: Option<Gap>,
    /// How many records have been dropped since the daemon started.
    pub(crate) dropped: u64,
    /// How many actions' records are queued or being written.
    pub(crate) unwritten: u64,
}

/// The records that were dropped since the writer last came.
struct Gap {
    count: u64,
    first_at: i64,
    last_at: i64,
}

impl Queue {
    pub(crate) fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub(crate) fn is_half_full(&self) -> bool {
        self.records.len() >= MAX_RECORDS / 2 || self.bytes >= MAX_BYTES / 2
    }

    pub(crate) fn push(&mut self, record: Record) {
        let bytes = self.bytes + record.size();
        if self.records.len() < MAX_RECORDS && bytes <= MAX_BYTES {
            self.records.push(record);
            self.bytes = bytes;
            self.unwritten += 1;
            return;
        }
        let now = now();
        let gap = self.gap.get_or_insert(Gap { count: 0, first_at: now, last_at: now });
        gap.count += 1;
        gap.last_at = now;
        self.dropped += 1;
    }

    /// Takes all records. If any were dropped, a last one says how many.
    pub(crate) fn take(&mut self) -> Vec<Record> {
        let mut records = std::mem::take(&mut self.records);
        self.bytes = 0;
        if let Some(Gap { count, first_at, last_at }) = self.gap.take() {
            records.push(Record::gap(count, first_at, last_at));
        }
        records
    }
}
