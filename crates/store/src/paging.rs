//! Lists that are read a page at a time, newest first.

use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, FromRow, Row};
use towline_base::Paged;

use crate::{Result, Store};

impl Store {
    /// Returns a page of the rows of `select` that are older than `before`. Each of the `filters` names a column, and
    /// the value that it must have, if any.
    pub(crate) async fn newest_first<T: for<'r> FromRow<'r, AnyRow>>(
        &self,
        select: &str,
        filters: &[(&'static str, Option<&str>)],
        before: Option<i64>,
        size: usize,
    ) -> Result<Paged<T>> {
        let mut sql = format!("{select} WHERE seq < $1");
        let mut values = Vec::new();
        for (column, value) in filters {
            // A condition is left out rather than made optional in SQL, so that its index is used.
            if let Some(value) = value {
                // The first two parameters are the position and the limit.
                let number = values.len() + 3;
                sql.push_str(&format!(" AND {column} = ${number}"));
                values.push(*value);
            }
        }
        sql.push_str(" ORDER BY seq DESC LIMIT $2");

        // One row more than the page holds tells whether there is another page.
        let mut query = sqlx::query(AssertSqlSafe(sql)).bind(before.unwrap_or(i64::MAX)).bind(size as i64 + 1);
        for value in values {
            query = query.bind(value);
        }
        let mut rows = query.fetch_all(&self.reader).await?;
        let has_more = rows.len() > size;
        rows.truncate(size);

        let next = match rows.last() {
            Some(last) if has_more => Some(last.try_get("seq")?),
            _ => None,
        };
        let items = rows.iter().map(T::from_row).collect::<sqlx::Result<_>>()?;
        Ok((items, next))
    }
}
