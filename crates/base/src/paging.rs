//! The pages of a list.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Error;

/// Some of a list's items, and where the next page begins if there is one.
pub type Paged<T> = (Vec<T>, Option<i64>);

/// One page of a list.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// An opaque cursor for the next page; null on the last.
    pub next: Option<String>,
}

impl<T> From<Paged<T>> for Page<T> {
    fn from((items, next): Paged<T>) -> Self {
        Self { items, next: next.map(|next| next.to_string()) }
    }
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// 50 by default, and at most 500.
    pub limit: Option<usize>,
}

impl Paging {
    pub const MOST: usize = 500;

    /// The number that the page's items are older than.
    pub fn before(&self) -> Result<Option<i64>, Error> {
        self.cursor
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(|_| Error::Invalid("this is not a cursor of this list".into()))
    }

    pub fn size(&self) -> usize {
        self.limit.unwrap_or(50).clamp(1, Self::MOST)
    }
}
