//! Finds records, newest first. One call does a bounded amount of work, and says where the next is to go on.

use std::sync::Arc;

use towline_base::{Error, Paged, blocking};
use towline_store::{ActivityIndex, ActivityRecords};

use crate::filter::Match;
use crate::{Filter, Item, Recorder, batch};

/// The work that one call may do, as the size of the records that it unpacks.
const BUDGET: usize = 12 * batch::MAX_SIZE;
/// What fetching a batch, and reading one batch's index, count as.
const FETCH_COST: usize = 32 << 10;
const INDEX_COST: usize = 2 << 10;
/// How many batches' indexes one statement reads.
const INDEXES: usize = 256;

struct Search {
    filter: Arc<Filter>,
    size: usize,
    items: Vec<Item>,
    /// Every record from this number on has been looked at.
    position: i64,
    work: usize,
}

impl Search {
    fn is_over(&self) -> bool {
        // One more than the page holds tells that there is another page.
        self.items.len() > self.size || self.work >= BUDGET
    }

    fn into_page(mut self) -> Paged<Item> {
        if self.items.len() > self.size {
            self.items.truncate(self.size);
            self.position = self.items.last().map_or(self.position, |item| item.seq);
        }
        (self.items, Some(self.position))
    }
}

impl Recorder {
    /// Returns up to `size` records that match, from those numbered below `before`. The cursor is the next call's `before`.
    ///
    /// A page may be short or empty and still have a cursor. The search is complete only when there is none.
    pub async fn search(
        self: &Arc<Self>,
        filter: &Filter,
        before: Option<i64>,
        size: usize,
    ) -> Result<Paged<Item>, Error> {
        if before.is_none() {
            self.catch_up().await;
        }
        let mut filter = filter.clone();
        // A batch is removed only once its newest record is too old.
        filter.since = filter.since.max(self.cutoff());
        let since = filter.since;
        let with_trigrams = filter.uses_trigrams();
        let position = before.unwrap_or(i64::MAX);
        let mut search = Search { filter: Arc::new(filter), size: size.max(1), items: Vec::new(), position, work: 0 };
        loop {
            let indexes = self.store.activity_indexes(search.position, since, with_trigrams, INDEXES).await?;
            for index in &indexes {
                if search.is_over() {
                    return Ok(search.into_page());
                }
                self.search_batch(&mut search, index).await?;
            }
            if search.items.len() > search.size {
                return Ok(search.into_page());
            }
            if indexes.len() < INDEXES {
                return Ok((search.items, None));
            }
        }
    }

    async fn search_batch(&self, search: &mut Search, index: &ActivityIndex) -> Result<(), Error> {
        search.work += INDEX_COST;
        // It has been merged with a newer batch meanwhile, and was searched as a part of that.
        if index.first_seq >= search.position {
            return Ok(());
        }
        if search.filter.may_match(&batch::from_bytes(&index.summary)?, &index.trigrams)
            && let Some(stored) = self.store.activity_records(index.first_seq).await?
        {
            let filter = search.filter.clone();
            let before = search.position;
            let wanted = search.size + 1 - search.items.len();
            search.work += FETCH_COST + usize::try_from(stored.size).unwrap_or(BUDGET);
            search.position = stored.first_seq;
            search.items.extend(blocking(move || find(&stored, &filter, before, wanted)).await??);
        }
        search.position = search.position.min(index.first_seq);
        Ok(())
    }
}

/// Returns up to `wanted` of a batch's records that match and are numbered below `before`, newest first.
fn find(stored: &ActivityRecords, filter: &Filter, before: i64, wanted: usize) -> towline_store::Result<Vec<Item>> {
    let unpacked = batch::unpack(&stored.records)?;
    let contents = batch::decode(&unpacked)?;
    let matches: Vec<_> = contents.contexts.iter().map(|context| filter.match_context(context)).collect();
    let mut items = Vec::new();
    for (offset, (position, details)) in contents.records.iter().enumerate().rev() {
        let seq = stored.first_seq + offset as i64;
        if seq >= before || details.ended_at() < filter.since {
            continue;
        }
        let context = &contents.contexts[*position];
        let is_match = match matches[*position] {
            Match::None => false,
            Match::All => true,
            Match::ByText => filter.matches_details(context, details),
        };
        if !is_match {
            continue;
        }
        let mut item = Item::new(seq, context, details)?;
        if !filter.shows_contents(context) {
            item.arguments = None;
            item.error = None;
        }
        items.push(item);
        if items.len() == wanted {
            break;
        }
    }
    Ok(items)
}
