//! Joins this node to its database, and moves a SQLite database to PostgreSQL.
//!
//! A daemon on a copy of a data folder is kept out of a database that the original uses. The copy has the original's
//! node id. If it joined, it would oust the original's daemon and record that one's runs as lost. On SQLite there is no
//! such danger, since the database is copied too.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use towline_base::{Error, NodeId};
use towline_cluster::Cluster;
use towline_runs::Runs;
use towline_store::{Location, NodeRow, Store};

use crate::{DataDir, DataError, LiveConfig, LockedDataDir};

/// The pause between two looks at a lease.
const POLL: Duration = Duration::from_millis(100);
/// A daemon renews its lease at least once a second, so one that has not for this long is taken to be gone.
const SILENCE: Duration = Duration::from_secs(3);

/// Starts this node and takes its lease.
pub(crate) async fn join(store: &Store, config: &LiveConfig, data: &LockedDataDir) -> Result<Arc<Cluster>, Error> {
    if store.is_shared() {
        refuse_copy(store, data).await?;
        if find_node(store, data.node()).await?.is_some_and(|node| node.retired_at.is_some()) {
            let folder = data.runs()?;
            Runs::cancel_all(&folder).await.map_err(|cause| DataError::Io { path: folder, cause })?;
            let aside = data.set_runs_aside()?;
            tracing::warn!(logs = %aside.display(), "this node was retired, and joins again without its runs");
        }
    }
    let url = advertised_url(store, config).await?;
    let node = store.start_node(data.node()).await?;
    if store.is_shared() {
        // With this, its next start in the same folder need not watch its lease.
        store.set_node_folder(&node.id, &start_in(data, node.epoch)).await?;
    }
    Ok(Cluster::join(store.clone(), node, config.get().cluster.clone(), url).await?)
}

/// Where other nodes reach this one. If it listens on all addresses, that is the one by which the database sees it.
async fn advertised_url(store: &Store, live: &LiveConfig) -> Result<String, Error> {
    let config = live.get();
    if let Some(url) = &config.cluster.advertise {
        return Ok(url.clone());
    }
    if store.is_shared()
        && let Some(listen) = config.sources.listen
        && listen.ip().is_unspecified()
        && let Some(address) = store.own_address().await?
        && let Ok(ip) = address.parse::<IpAddr>()
    {
        return Ok(live.with_own_scheme(&format!("http://{}", SocketAddr::new(ip, listen.port()))));
    }
    Ok(live.local_url.clone())
}

/// Copies the data folder's SQLite database to the PostgreSQL at `url`. Returns how many rows each table has.
pub async fn copy_database(data: &LockedDataDir, url: String) -> Result<Vec<(String, u64)>, Error> {
    let url = towline_config::database_url(url).map_err(|problem| Error::Invalid(problem.into()))?;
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

/// Fails if this node is at work in another folder.
async fn refuse_copy(store: &Store, data: &LockedDataDir) -> Result<(), Error> {
    let refusal = |original: String| {
        Error::Conflict(format!(
            "{} is a copy of another data folder, and {original}; to try a backup, give this daemon a database of its own; \
             to add a node, give it an empty data folder",
            data.dir().path().display()
        ))
    };
    let Some(first) = find_node(store, data.node()).await? else { return Ok(()) };
    // A daemon that last started in this very folder is gone, since this one holds the folder's lock.
    if store.node_folder(&first.id).await? == Some(start_in(data, first.epoch)) {
        return Ok(());
    }
    if let Some(row) = watch_lease(store, first).await? {
        return Err(refusal(format!("the daemon at {} is using that one with the same database", row.url)));
    }
    let own_runs = data.runs()?;
    let node = data.node().to_owned();
    match towline_base::blocking(move || original_with_runs(&node, &own_runs)).await? {
        Some(original) => Err(refusal(format!("runs of the same database go on in {}", original.path().display()))),
        None => Ok(()),
    }
}

/// Names one start of the node in this folder, on this boot of this machine. A cloned disk has the same inodes.
fn start_in(data: &LockedDataDir, epoch: i64) -> String {
    // Where the system names no boot, the folder's own identity has to do.
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{epoch} {} {}", boot.trim(), data.identity())
}

async fn find_node(store: &Store, id: &NodeId) -> Result<Option<NodeRow>, Error> {
    Ok(store.nodes().await?.into_iter().find(|node| node.id == *id))
}

/// Watches the lease in `first` for a while. Returns the node's row if a daemon renews it.
async fn watch_lease(store: &Store, first: NodeRow) -> Result<Option<NodeRow>, Error> {
    if first.lease_left <= 0 {
        return Ok(None);
    }
    tracing::info!("this node's lease has not run out; checking that no other daemon renews it");
    let deadline = Instant::now() + SILENCE;
    while Instant::now() < deadline {
        sleep(POLL).await;
        match find_node(store, &first.id).await? {
            Some(row) if row.lease_left > 0 && row.lease_until != first.lease_until => return Ok(Some(row)),
            Some(row) if row.lease_left > 0 => {}
            _ => break,
        }
    }
    Ok(None)
}

/// Another data folder of the node `node` that has live runs on this machine. This blocks.
fn original_with_runs(node: &NodeId, own_runs: &Path) -> Option<DataDir> {
    for run in towline_keeper::kept_run_folders() {
        let Some(runs) = run.parent() else { continue };
        if own_runs.canonicalize().is_ok_and(|own| own == runs) {
            continue;
        }
        // Any other installation may have runs here too, and its folder need not be readable.
        if let Ok(folder) = DataDir::locate(runs.parent())
            && folder.node().is_ok_and(|other| other.as_ref() == Some(node))
            && runs == folder.path().join("runs")
        {
            return Some(folder);
        }
    }
    None
}
