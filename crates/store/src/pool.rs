//! Connections, and a deadline on each of PostgreSQL's answers. After a failover a connection can stay open and silent
//! for ever, and whatever waits on it would keep all of its node's changes waiting.
//!
//! Every statement passes through here, so this is also where its text is made storable and its faults are noted.

use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use sqlx::any::{AnyArguments, AnyConnectOptions, AnyPoolOptions, AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::{Any, AnyConnection, AnyPool, AssertSqlSafe, Connection, Either, Execute, Executor, SqlStr, Transaction};

use crate::health::Health;
use crate::{CONNECTION_TIMEOUT, text};

/// This is longer than the wait for the lock of a node or two that froze.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(10);

/// Watches a database's answers.
#[derive(Debug, Clone)]
pub(crate) struct Monitor {
    /// How long an answer is waited for; `None` is for ever.
    deadline: Option<Duration>,
    pub(crate) health: Health,
}

impl Monitor {
    pub(crate) async fn wait_for<T>(&self, answer: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
        let outcome = match self.deadline {
            Some(limit) => tokio::time::timeout(limit, answer).await.unwrap_or(Err(sqlx::Error::PoolTimedOut)),
            None => answer.await,
        };
        if let Err(error) = &outcome {
            self.health.note_error(error);
        }
        outcome
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Pool {
    /// Statements on this have no deadline. It is for what may take long.
    pub(crate) untimed: AnyPool,
    pub(crate) monitor: Monitor,
}

impl Pool {
    pub(crate) fn sqlite(untimed: AnyPool, health: &Health) -> Self {
        Self { untimed, monitor: Monitor { deadline: None, health: health.clone() } }
    }

    pub(crate) fn postgres(options: AnyConnectOptions, size: u32, health: &Health) -> Self {
        let pool =
            AnyPoolOptions::new().acquire_timeout(CONNECTION_TIMEOUT).max_connections(size).test_before_acquire(false);
        let pool = pool.after_connect(|connection, _| {
            // Otherwise a node that freezes in mid-change would keep the counter's lock from all the others.
            let setting = format!("SET idle_in_transaction_session_timeout = {}", CONNECTION_TIMEOUT.as_millis());
            Box::pin(async {
                connection.execute(AssertSqlSafe(setting)).await?;
                Ok(())
            })
        });
        // A connection that has only just been used is taken to be sound, which saves a round trip.
        let pool = pool.before_acquire(|connection, used| {
            Box::pin(async move { Ok(used.idle_for.as_millis() < 100 || is_sound(connection).await) })
        });
        // The pool's own check has no deadline, and a silent connection would keep its place.
        let pool = pool.after_release(|connection, _| Box::pin(async { Ok(is_sound(connection).await) }));
        Self {
            untimed: pool.connect_lazy_with(options),
            monitor: Monitor { deadline: Some(STATEMENT_TIMEOUT), health: health.clone() },
        }
    }

    pub(crate) async fn begin(&self) -> sqlx::Result<Transaction<'static, Any>> {
        self.monitor.wait_for(self.untimed.begin()).await
    }

    pub(crate) async fn close(&self) {
        self.untimed.close().await;
    }
}

async fn is_sound(connection: &mut AnyConnection) -> bool {
    matches!(tokio::time::timeout(CONNECTION_TIMEOUT / 3, connection.ping()).await, Ok(Ok(())))
}

/// A pool or a connection, under a monitor.
#[derive(Debug)]
pub(crate) struct Timed<E>(pub(crate) E, pub(crate) Monitor);

type Step = sqlx::Result<Either<AnyQueryResult, AnyRow>>;

impl<'c, E: Executor<'c, Database = Any>> Executor<'c> for Timed<E> {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, Q: 'q + Execute<'q, Any>>(self, query: Q) -> BoxStream<'e, Step>
    where
        'c: 'e,
    {
        let Self(executor, monitor) = self;
        let steps = match encoded(query) {
            Ok(query) => executor.fetch_many(query),
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        stream::try_unfold(steps, move |steps| next_step(steps, monitor.clone())).boxed()
    }

    fn fetch_optional<'e, 'q: 'e, Q: 'q + Execute<'q, Any>>(
        self,
        query: Q,
    ) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>>
    where
        'c: 'e,
    {
        let Self(executor, monitor) = self;
        let fetching = encoded(query).map(|query| executor.fetch_optional(query));
        Box::pin(async move {
            let mut row = monitor.wait_for(fetching?).await?;
            if let Some(row) = &mut row {
                text::decode(row);
            }
            Ok(row)
        })
    }

    fn prepare_with<'e>(self, sql: SqlStr, types: &'e [AnyTypeInfo]) -> BoxFuture<'e, sqlx::Result<AnyStatement>>
    where
        'c: 'e,
    {
        let Self(executor, monitor) = self;
        let preparing = executor.prepare_with(sql, types);
        Box::pin(async move { monitor.wait_for(preparing).await })
    }
}

/// Waits for the next of a statement's results, and returns it with the rest.
async fn next_step(
    mut steps: BoxStream<'_, Step>,
    monitor: Monitor,
) -> sqlx::Result<Option<(Either<AnyQueryResult, AnyRow>, BoxStream<'_, Step>)>> {
    let Some(mut step) = monitor.wait_for(steps.try_next()).await? else { return Ok(None) };
    if let Either::Right(row) = &mut step {
        text::decode(row);
    }
    Ok(Some((step, steps)))
}

/// Returns the statement of `query`, with its arguments as they are stored.
fn encoded<'q>(mut query: impl Execute<'q, Any>) -> sqlx::Result<(SqlStr, Option<AnyArguments>)> {
    let mut arguments = query.take_arguments().map_err(sqlx::Error::Encode)?;
    if let Some(arguments) = &mut arguments {
        text::encode(arguments);
    }
    Ok((query.sql(), arguments))
}

impl<'c> Executor<'c> for &'c Pool {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, Q: 'q + Execute<'q, Any>>(self, query: Q) -> BoxStream<'e, Step>
    where
        'c: 'e,
    {
        Timed(&self.untimed, self.monitor.clone()).fetch_many(query)
    }

    fn fetch_optional<'e, 'q: 'e, Q: 'q + Execute<'q, Any>>(
        self,
        query: Q,
    ) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>>
    where
        'c: 'e,
    {
        Timed(&self.untimed, self.monitor.clone()).fetch_optional(query)
    }

    fn prepare_with<'e>(self, sql: SqlStr, types: &'e [AnyTypeInfo]) -> BoxFuture<'e, sqlx::Result<AnyStatement>>
    where
        'c: 'e,
    {
        Timed(&self.untimed, self.monitor.clone()).prepare_with(sql, types)
    }
}
