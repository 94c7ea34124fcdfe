//! This node among the others: its lease, retiring another and inheriting from it, and the calls that come by a hop.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use towline_cluster::{Cluster, Member, NodeState};
use towline_gate::{Access, Caller, Refusal, Scope};
use towline_runs::{Input, NodeCall, Runs};
use towline_store::{Location, Node, Store};

use crate::{App, Config, Error, LockedDataDir, copies};

/// Starts this node and takes its lease. `url` is where its own machine reaches it.
pub(crate) async fn join(
    store: &Store,
    config: &Config,
    data: &LockedDataDir,
    url: &str,
) -> Result<(Node, Arc<Cluster>), Error> {
    let (mut advertised, id) = (config.cluster.advertise.clone(), data.node());
    if store.is_shared() {
        copies::refuse_copy(store, data).await?;
        if store.nodes().await?.iter().any(|node| node.id == id && node.retired_at.is_some()) {
            let folder = data.runs()?;
            Runs::cancel_all(&folder).await.map_err(|cause| crate::DataError::Io { path: folder, cause })?;
            tracing::warn!(logs = %data.set_runs_aside()?.display(), "this node was retired, and joins again without its runs");
        }
        if let Some(listen) =
            config.sources.listen.filter(|listen| advertised.is_none() && listen.ip().is_unspecified())
        {
            let address = store.own_address().await?.and_then(|address| address.parse::<IpAddr>().ok());
            advertised =
                address.map(|ip| crate::own_url(config, &format!("http://{}", SocketAddr::new(ip, listen.port()))));
        }
    }
    let node = store.start_node(id).await?;
    if store.is_shared() {
        copies::record_folder(store, data, &node).await?;
    }
    let cluster = Cluster::join(store.clone(), node.clone(), config.cluster.clone(), advertised.unwrap_or(url.into()));
    Ok((node, cluster.await?))
}

/// Copies the data folder's SQLite database to the PostgreSQL at `url`. Returns how many rows each table has.
pub async fn copy_database(data: &LockedDataDir, url: String) -> Result<Vec<(String, u64)>, Error> {
    let url = crate::config::database_url(url).map_err(|problem| Error::Invalid(problem.into()))?;
    let source = Store::open(&Location::Sqlite(data.database()?)).await?;
    if source.nodes().await?.is_empty() {
        let folder = data.dir().path().display();
        return Err(Error::NotFound(format!("no daemon has used SQLite in {folder}; name its folder with --data-dir")));
    }
    let target = Store::open(&Location::Postgres(url)).await?;
    let counts = source.copy_to(&target).await;
    tokio::join!(source.close(), target.close());
    Ok(counts?)
}

impl App {
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Who a hop is for. The node that sent it has checked and counted that caller.
    pub fn admit_hop(&self, path: &str, sealed: &str) -> Result<Arc<Access>, Refusal> {
        let caller = self.cluster.admit(path, sealed);
        caller
            .map(Access::unlimited)
            .ok_or_else(|| Refusal::BadToken("it is no hop from a node of this Towline".into()))
    }

    /// Learns of the keys that other nodes have made or changed until now. While the database is away, the known ones stay.
    pub async fn catch_up(&self) {
        if self.cluster.outage().is_none()
            && let Ok(Err(error)) = tokio::time::timeout(Duration::from_secs(1), self.gate.keys.catch_up()).await
        {
            tracing::warn!(%error, "could not read the newest keys");
        }
    }

    pub async fn nodes(&self, caller: &Caller) -> Result<Vec<Member>, Error> {
        caller.require(Scope::Read)?;
        let with_url =
            |node: Member| Member { url: if node.url.is_empty() { self.own_url() } else { node.url }, ..node };
        Ok(self.cluster.members().await?.into_iter().map(with_url).collect())
    }

    /// Retires the unreachable node whose id starts with `prefix`. A repeat changes nothing.
    pub async fn retire_node(self: &Arc<Self>, caller: &Caller, prefix: &str) -> Result<Member, Error> {
        caller.require(Scope::Admin)?;
        let found = self.cluster.members().await?.into_iter().filter(|node| node.id.starts_with(prefix));
        let node = towline_gate::only_one(found, "node", prefix, "node list")?;
        let retiring = crate::finish(self.clone().retire(node.id.clone(), Duration::ZERO, caller.name.clone()));
        if node.state == NodeState::Retired || (node.state == NodeState::Unreachable && retiring.await?) {
            return Ok(Member { state: NodeState::Retired, ..node });
        }
        Err(Error::Conflict(format!("the node {} holds its lease; stop it first", node.id)))
    }

    /// False when the node has been there within `absence`, or another has retired it.
    async fn retire(self: Arc<Self>, id: String, absence: Duration, actor: String) -> Result<bool, Error> {
        let Some(mut inheritance) = self.store.retire_node(&id, absence, &self.node, &actor).await? else {
            return Ok(false);
        };
        tracing::warn!(
            node = id,
            by = actor,
            runs = inheritance.runs.len(),
            "retired a node, and took over what it owned"
        );
        while let Err(error) = self.take_over(&mut inheritance).await {
            tracing::error!(node = id, %error, "could not take over from a retired node; trying again");
            self.unless_draining(tokio::time::sleep(Duration::from_secs(1))).await?;
        }
        Ok(true)
    }

    /// Keeps the lease. It returns only when the database is no longer this daemon's to use, which must then stop.
    pub async fn hold_lease(self: &Arc<Self>) -> Error {
        if !self.cluster.is_shared() {
            return std::future::pending().await;
        }
        let beating = async {
            loop {
                tokio::time::sleep(self.cluster.pace()).await;
                match self.cluster.beat().await {
                    Ok(due) => {
                        self.warn("database", [].into());
                        due.into_iter().for_each(|node| self.background(self.clone().retire_absent(node)));
                    }
                    Err(error @ (towline_store::Error::Fenced | towline_store::Error::Newer { .. })) => return error,
                    Err(error) => self.warn("database", [format!("the database is away: {error}")].into()),
                }
                if self.is_cut_off() {
                    self.gate.keys.suspend();
                }
            }
        };
        let error = beating.await;
        let is_retired = |node: &Member| node.id == self.node.id && node.state == NodeState::Retired;
        // If this fails, the next start cancels them.
        if self.cluster.members().await.is_ok_and(|nodes| nodes.iter().any(is_retired))
            && let Err(error) = Runs::cancel_all(&self.data.path().join("runs")).await
        {
            tracing::error!(%error, "could not cancel this retired node's runs");
        }
        error.into()
    }

    async fn retire_absent(self: Arc<Self>, node: String) {
        let absence = self.cluster.settings.retire_after;
        if let Err(error) = self.retire(node.clone(), absence, Caller::daemon().name).await {
            tracing::error!(node, %error, "could not retire a node; trying again");
        }
    }

    /// The database has been away for longer than keys are trusted.
    pub(crate) fn is_cut_off(&self) -> bool {
        self.cluster.outage().is_some_and(|outage| outage >= self.cluster.settings.outage)
    }

    /// The body of the answer to another node. Nothing here makes a second hop.
    pub async fn serve_node(self: &Arc<Self>, caller: &Caller, call: NodeCall) -> Result<Vec<u8>, Error> {
        let answer = match call {
            NodeCall::Run(question) => return self.unless_draining(self.runs.answer(question)).await?,
            NodeCall::Control { run, control } => {
                json!(self.control(caller, self.runs.find_own(&run).await?, control).await?)
            }
            NodeCall::Input { run, id, base64, eof } => {
                let data = BASE64_STANDARD.decode(base64).map_err(|error| Error::Invalid(error.to_string()))?;
                json!(self.feed(caller, self.runs.find_own(&run).await?, Input { id, data, eof }).await?)
            }
            NodeCall::Steer { agent, steer } => json!(self.steer_own_agent(caller, &agent, steer).await?),
        };
        Ok(answer.to_string().into_bytes())
    }
}
