//! Signs in to remote MCP servers with OAuth, and keeps those sign-ins alive.
//!
//! A *login* (`login.rs`) is the trip through a person's browser. It ends in a *sign-in* (`record.rs`), which is stored
//! under the server's name and shared by all clients and nodes. Each node has an *account* for each remote server
//! (`account.rs`), which hands the token to the gateway from memory, and renews it (`renew.rs`).

mod account;
mod assertion;
mod challenge;
mod client;
mod discovery;
mod fetch;
mod login;
mod record;
mod renew;
mod seal;
mod tokens;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::AUTHORIZATION;
use serde_json::json;
use tokio_util::task::TaskTracker;
use towline_base::{Error, new_id};
use towline_gateway::{Gateway, Servers, Transport};
use towline_notify::Notifier;
use towline_store::{Alongside, AuditEntry, Node, SignInRow, Store};

use self::account::Account;
pub use self::assertion::check_private_key;
pub use self::client::{CALLBACK_PATH, DOCUMENT_PATH, client_document};
pub use self::login::{Login, LoginState};
use self::record::Record;
use self::seal::Keys;

/// How often a node looks for tokens that are due, and for what other nodes have changed.
const TICK: Duration = Duration::from_millis(500);
/// How long shutdown waits for a renewal, whose new token would otherwise be lost.
const LAST_RENEWAL: Duration = Duration::from_secs(35);

/// What all accounts share.
struct Shared {
    store: Store,
    node: Node,
    notifier: Arc<Notifier>,
    keys: Mutex<Keys>,
    gateway: OnceLock<Weak<Gateway>>,
    /// These have asked an issuer for tokens, and must not be cut off before those are stored.
    exchanges: TaskTracker,
    /// A node renews a server's token under the lock of that name, which outlives a change of the server's settings.
    renewal_locks: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

pub struct SignIns {
    shared: Arc<Shared>,
    accounts: Mutex<BTreeMap<String, Arc<Account>>>,
}

impl SignIns {
    pub fn new(store: Store, node: Node, notifier: Arc<Notifier>) -> Arc<Self> {
        let shared = Shared {
            store,
            node,
            notifier,
            keys: Mutex::default(),
            gateway: OnceLock::new(),
            exchanges: TaskTracker::new(),
            renewal_locks: Mutex::default(),
        };
        Arc::new(Self { shared: Arc::new(shared), accounts: Mutex::default() })
    }

    /// Goes by these servers from now on. Call it before the gateway gets them. The first of the `secrets` encrypts, and
    /// any of them may decrypt.
    pub fn configure(&self, servers: &Servers, secrets: &[&str]) {
        *self.shared.keys.lock() = Keys::new(secrets);
        let mut accounts = self.accounts.lock();
        let mut old = std::mem::take(&mut *accounts);
        for (name, (settings, _)) in servers {
            let Transport::Remote(remote) = &settings.transport else { continue };
            if remote.headers.contains_key(AUTHORIZATION) || !remote.url.username().is_empty() {
                continue;
            }
            let account = match old.remove(name) {
                Some(unchanged) if unchanged.remote == *remote => unchanged,
                _ => Account::new(name, remote, &self.shared),
            };
            account.read_again_later();
            accounts.insert(name.clone(), account);
        }
    }

    /// Makes what the gateway finds the accounts with.
    pub fn accounts(self: &Arc<Self>) -> towline_gateway::Accounts {
        let sign_ins = self.clone();
        Box::new(move |name| {
            let account = sign_ins.accounts.lock().get(name)?.clone();
            Some(account)
        })
    }

    /// Reads what is stored, and from then on tells `gateway` when a sign-in changes.
    pub async fn open(&self, gateway: &Arc<Gateway>) -> Result<(), Error> {
        self.shared.gateway.get_or_init(|| Arc::downgrade(gateway));
        self.read_all().await
    }

    /// Renews each token before it expires, so that a sign-in lasts though nobody uses it. This never returns.
    pub async fn keep_alive(self: Arc<Self>) {
        loop {
            tokio::time::sleep(TICK).await;
            let accounts: Vec<_> = self.accounts.lock().values().cloned().collect();
            let may_be_stale = |account: &Arc<Account>| self.shared.store.is_shared() || !account.is_read();
            if accounts.iter().any(may_be_stale)
                && let Err(error) = self.read_all().await
            {
                // The database's health is reported elsewhere, and the tokens in memory go on working.
                tracing::debug!(%error, "could not read the sign-ins");
            }
            for account in accounts {
                account.renew_if_due();
            }
        }
    }

    async fn read_all(&self) -> Result<(), Error> {
        let accounts: Vec<_> = self.accounts.lock().values().cloned().collect();
        let rows = self.shared.store.sign_ins().await?;
        for account in accounts {
            account.adopt(rows.iter().find(|row| row.server == account.server));
        }
        Ok(())
    }

    /// Starts no more renewals, and waits for those that are under way.
    pub async fn stop(&self) {
        self.shared.exchanges.close();
        if tokio::time::timeout(LAST_RENEWAL, self.shared.exchanges.wait()).await.is_err() {
            tracing::warn!("a renewed token could not be stored, so its server may want sign-in again");
        }
    }

    fn account(&self, server: &str) -> Result<Arc<Account>, Error> {
        self.accounts.lock().get(server).cloned().ok_or_else(|| {
            Error::Conflict(format!(
                "the server \"{server:.100}\" takes no sign-in; that is for a server with a url, and with no \
                 Authorization in its headers"
            ))
        })
    }

    /// Forgets a server's sign-in, on every node. `actor` is for the audit log.
    pub async fn logout(&self, actor: &str, server: &str) -> Result<(), Error> {
        if server.contains('\0') {
            return Err(Error::Invalid("a server's name has no NUL".into()));
        }
        if let Ok(account) = self.account(server) {
            return account.set_sign_in(actor, None).await;
        }
        // The server has left the config, or has a token of its own now, and its sign-in may still be stored.
        let store = &self.shared.store;
        while let Some(row) = store.sign_in(server).await? {
            let empty = Record { login: new_id(), ..Record::default() };
            let row = SignInRow { version: row.version + 1, body: json!(empty).to_string(), ..row };
            let audit = AuditEntry { actor, action: "server.logout", subject: server, detail: json!({}) };
            if store.save_sign_in(&row, Alongside { audit: Some(audit), ..Alongside::default() }).await? {
                return Ok(());
            }
        }
        Err(Error::NotFound(format!(
            "there is no sign-in to a server \"{server:.100}\"; \"towline status\" lists the servers"
        )))
    }
}

/// Returns the time in milliseconds since 1970.
fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// Makes text from a server or an issuer fit to quote in a message.
fn quoted(text: &str) -> String {
    format!("{:?}", format!("{text:.200}"))
}
