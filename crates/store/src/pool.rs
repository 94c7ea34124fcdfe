//! Connections, and a deadline on each of PostgreSQL's answers. After a failover a connection can stay open and silent
//! for ever, and whatever waits on it would keep all of its node's changes waiting.

use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use sqlx::any::{AnyConnectOptions, AnyPoolOptions, AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::{Any, AnyConnection, AnyPool, AssertSqlSafe, Connection, Either, Execute, Executor, SqlStr, Transaction};

use crate::PATIENCE;

/// Longer than the wait for the lock of a node or two that froze.
const ANSWER: Duration = Duration::from_secs(10);

/// How long an answer is waited for; `None` is for ever.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Deadline(Option<Duration>);

impl Deadline {
    pub(crate) async fn on<T>(self, answer: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
        let Some(limit) = self.0 else { return answer.await };
        tokio::time::timeout(limit, answer).await.unwrap_or(Err(sqlx::Error::PoolTimedOut))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Pool {
    /// With no deadline, for what may take long.
    pub(crate) patient: AnyPool,
    pub(crate) deadline: Deadline,
}

impl Pool {
    pub(crate) fn sqlite(patient: AnyPool) -> Self {
        Self { patient, deadline: Deadline(None) }
    }

    pub(crate) fn postgres(options: AnyConnectOptions, size: u32) -> Self {
        let pool = AnyPoolOptions::new().acquire_timeout(PATIENCE).max_connections(size).test_before_acquire(false);
        let pool = pool.after_connect(|connection, _| {
            // Or a node that freezes in mid-change would keep the counter's lock from all the others.
            let setting = format!("SET idle_in_transaction_session_timeout = {}", PATIENCE.as_millis());
            Box::pin(async { connection.execute(AssertSqlSafe(setting)).await.map(drop) })
        });
        // One that has only just been used is taken to be sound, which saves a round trip.
        let pool = pool.before_acquire(|connection, used| {
            Box::pin(async move { Ok(used.idle_for.as_millis() < 100 || is_sound(connection).await) })
        });
        // The pool's own check has no deadline, and a silent connection would keep its place.
        let pool = pool.after_release(|connection, _| Box::pin(async { Ok(is_sound(connection).await) }));
        Self { patient: pool.connect_lazy_with(options), deadline: Deadline(Some(ANSWER)) }
    }

    pub(crate) async fn begin(&self) -> sqlx::Result<Transaction<'static, Any>> {
        self.deadline.on(self.patient.begin()).await
    }

    pub(crate) async fn close(&self) {
        self.patient.close().await;
    }
}

async fn is_sound(connection: &mut AnyConnection) -> bool {
    Deadline(Some(PATIENCE / 3)).on(connection.ping()).await.is_ok()
}

/// A pool or a connection, under a deadline.
#[derive(Debug)]
pub(crate) struct Timed<E>(pub(crate) E, pub(crate) Deadline);

type Step = sqlx::Result<Either<AnyQueryResult, AnyRow>>;

impl<'c, E: Executor<'c, Database = Any>> Executor<'c> for Timed<E> {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, Q: 'q + Execute<'q, Any>>(self, query: Q) -> BoxStream<'e, Step>
    where
        'c: 'e,
    {
        let (steps, deadline) = (self.0.fetch_many(query), self.1);
        let next = move |mut steps: BoxStream<'e, Step>| async move {
            Ok(deadline.on(steps.next().map(Option::transpose)).await?.map(|step| (step, steps)))
        };
        stream::try_unfold(steps, next).boxed()
    }

    fn fetch_optional<'e, 'q: 'e, Q: 'q + Execute<'q, Any>>(
        self,
        query: Q,
    ) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>>
    where
        'c: 'e,
    {
        self.1.on(self.0.fetch_optional(query)).boxed()
    }

    fn prepare_with<'e>(self, sql: SqlStr, types: &'e [AnyTypeInfo]) -> BoxFuture<'e, sqlx::Result<AnyStatement>>
    where
        'c: 'e,
    {
        self.1.on(self.0.prepare_with(sql, types)).boxed()
    }
}

impl<'c> Executor<'c> for &'c Pool {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, Q: 'q + Execute<'q, Any>>(self, query: Q) -> BoxStream<'e, Step>
    where
        'c: 'e,
    {
        Timed(&self.patient, self.deadline).fetch_many(query)
    }

    fn fetch_optional<'e, 'q: 'e, Q: 'q + Execute<'q, Any>>(
        self,
        query: Q,
    ) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>>
    where
        'c: 'e,
    {
        Timed(&self.patient, self.deadline).fetch_optional(query)
    }

    fn prepare_with<'e>(self, sql: SqlStr, types: &'e [AnyTypeInfo]) -> BoxFuture<'e, sqlx::Result<AnyStatement>>
    where
        'c: 'e,
    {
        Timed(&self.patient, self.deadline).prepare_with(sql, types)
    }
}
