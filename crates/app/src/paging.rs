//! Which page of a list is wanted.

use serde::Deserialize;
use utoipa::IntoParams;

use crate::Error;

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// 50 by default, and at most 500.
    pub limit: Option<usize>,
}

impl Paging {
    /// The number that the page's items are older than.
    pub(crate) fn before(&self) -> Result<Option<i64>, Error> {
        self.cursor
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(|_| Error::Invalid("this is not a cursor of this list".into()))
    }

    pub(crate) fn size(&self) -> usize {
        self.limit.unwrap_or(50).clamp(1, 500)
    }
}
