-- Creates format 9, that of the first release, in an empty database.
--
-- Every migration runs unchanged on SQLite and PostgreSQL. Times are milliseconds since 1970, in UTC. Some statements
-- insert by position, so the order of the columns matters. A table comes after those that it refers to, since a
-- database is copied in this order.

-- A database of the first release lists every format up to its own.
INSERT INTO migrations VALUES (1), (2), (3), (4), (5), (6), (7), (8);

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- This has one row. Every change updates it first, so changes commit in the order of the numbers that they draw from it.
CREATE TABLE counter (
    audit_seq BIGINT NOT NULL,
    audit_hash TEXT NOT NULL,
    event_seq BIGINT NOT NULL DEFAULT 0,
    -- These count the changes to keys, and to what is remembered of plans.
    keys_seq BIGINT NOT NULL DEFAULT 0,
    prps_seq BIGINT NOT NULL DEFAULT 0
);
INSERT INTO counter VALUES (0, '', 0, 0, 0);

CREATE TABLE nodes (
    id TEXT PRIMARY KEY,
    -- This counts the node's starts.
    epoch BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    url TEXT NOT NULL DEFAULT '',
    -- This is on the database's clock.
    lease_until BIGINT NOT NULL DEFAULT 0,
    retired_at BIGINT,
    -- This names the node's latest commit, for when the answer to that commit is lost.
    last_change TEXT NOT NULL DEFAULT ''
);

CREATE TABLE keys (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    scopes TEXT NOT NULL,
    rate BIGINT,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT,
    -- On a key that a browser holds, this is what that browser said it is.
    device TEXT,
    -- This is JSON that says when the key expires, and what it is narrowed to.
    terms TEXT NOT NULL DEFAULT '{}'
);
CREATE UNIQUE INDEX keys_by_live_name ON keys (name) WHERE revoked_at IS NULL;

-- Tokens are kept apart from their key, so that a key keeps its identity when its token changes.
CREATE TABLE key_tokens (
    hash TEXT PRIMARY KEY,
    key_id TEXT NOT NULL REFERENCES keys (id),
    -- This is set on a token that lives in that node's data folder.
    node TEXT,
    -- This is set on a token that a newer one has replaced. Its row stays, so that it is never taken for a new token.
    expires_at BIGINT,
    -- This is 1 on a token that is in the data folders of other nodes too.
    is_common BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX key_tokens_by_key ON key_tokens (key_id);

CREATE TABLE audit (
    seq BIGINT PRIMARY KEY,
    at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT NOT NULL,
    hash TEXT NOT NULL
);

-- The latest events, for clients that catch up. `data` is the whole object as JSON.
CREATE TABLE events (seq BIGINT PRIMARY KEY, kind TEXT NOT NULL, data TEXT NOT NULL);

-- `body` is the run as JSON; the other columns are what is searched by. `seq` is the number of its first event. `node`
-- and `epoch` name the start of the daemon that owns it. `log_bytes` and `finished_at` are set when it ends.
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    seq BIGINT NOT NULL UNIQUE,
    node TEXT NOT NULL,
    epoch BIGINT NOT NULL,
    caller_id TEXT NOT NULL,
    state TEXT NOT NULL,
    log_bytes BIGINT NOT NULL,
    finished_at BIGINT,
    body TEXT NOT NULL
);
CREATE INDEX runs_by_caller ON runs (caller_id, seq);
CREATE INDEX runs_by_state ON runs (state, seq);
CREATE INDEX runs_by_end ON runs (node, finished_at, log_bytes);
CREATE INDEX runs_by_caller_and_state ON runs (caller_id, state, seq);

-- `body` is the approval as JSON, and `private` what only the daemon needs of it. `binding` is a hash of the caller,
-- the action and its arguments; a repeat of the call joins the approval while it `is_open`. `due_at` is when it next
-- needs attention. A change must name the `version` that it saw. `node` and `epoch` name who acts on it.
CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    seq BIGINT NOT NULL UNIQUE,
    version BIGINT NOT NULL,
    node TEXT NOT NULL,
    epoch BIGINT NOT NULL,
    caller_id TEXT NOT NULL,
    binding TEXT NOT NULL,
    state TEXT NOT NULL,
    is_open BIGINT NOT NULL,
    due_at BIGINT,
    body TEXT NOT NULL,
    private TEXT NOT NULL
);
CREATE UNIQUE INDEX approvals_by_open_binding ON approvals (binding) WHERE is_open = 1;
CREATE INDEX approvals_by_binding ON approvals (binding, seq);
CREATE INDEX approvals_by_state ON approvals (state, seq);
CREATE INDEX approvals_by_caller ON approvals (caller_id, state);
CREATE INDEX approvals_by_due ON approvals (due_at);
-- Without this, a start reads every approval that was ever made.
CREATE INDEX approvals_unsettled ON approvals (node) WHERE due_at IS NOT NULL;

-- A caller may take an action without being asked again, until `expires_at`. `body` is the grant as JSON.
CREATE TABLE grants (id TEXT PRIMARY KEY, caller_id TEXT NOT NULL, action TEXT NOT NULL, expires_at BIGINT NOT NULL, body TEXT NOT NULL);

-- What has not been delivered yet. `target` is a hash of its URL, which may be a secret. A row without `due_at` is dead.
CREATE TABLE notifications (
    id TEXT PRIMARY KEY,
    target TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    payload TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    due_at BIGINT,
    error TEXT NOT NULL
);

-- `body` is the agent as JSON, and `private` what only the daemon needs of it. `node` and `epoch` name who runs it.
CREATE TABLE agents (name TEXT PRIMARY KEY, node TEXT NOT NULL, epoch BIGINT NOT NULL, body TEXT NOT NULL, private TEXT NOT NULL);

-- `body` is the message as JSON. `seq` is its place in its agent's queue. `request` is a hash of the caller and its
-- Idempotency-Key, and `digest` one of what it sent. `closed_at` is set when nothing more will happen to it.
CREATE TABLE messages (
    id TEXT PRIMARY KEY,
    seq BIGINT NOT NULL UNIQUE,
    agent TEXT NOT NULL,
    caller_id TEXT NOT NULL,
    state TEXT NOT NULL,
    request TEXT,
    digest TEXT NOT NULL,
    closed_at BIGINT,
    body TEXT NOT NULL
);
CREATE INDEX messages_by_state ON messages (state, agent, seq);
CREATE INDEX messages_by_agent ON messages (agent, seq);
CREATE INDEX messages_by_caller ON messages (caller_id, seq);
CREATE UNIQUE INDEX messages_by_request ON messages (request, agent);
CREATE INDEX messages_by_close ON messages (closed_at);

-- The folders whose baseline has been taken.
CREATE TABLE prp_folders (path TEXT PRIMARY KEY);

-- What is remembered of each plan, also after its file is `gone` (1). `body` is JSON.
CREATE TABLE prp_files (path TEXT PRIMARY KEY, digest TEXT NOT NULL, heading TEXT NOT NULL, gone BIGINT NOT NULL, body TEXT NOT NULL);
CREATE INDEX prp_files_by_digest ON prp_files (digest);
CREATE INDEX prp_files_by_heading ON prp_files (heading);

-- Signals that are on their way to someone. `path` follows their plan through renames. `body` is JSON.
CREATE TABLE prp_routings (id TEXT PRIMARY KEY, node TEXT NOT NULL, epoch BIGINT NOT NULL, path TEXT NOT NULL, body TEXT NOT NULL);
CREATE INDEX prp_routings_by_path ON prp_routings (path);

-- Each link makes the key of one browser. `hash` is of the link's code, and `created_by` the name of a key.
CREATE TABLE pairings (hash TEXT PRIMARY KEY, name TEXT, scopes TEXT NOT NULL, created_by TEXT NOT NULL, expires_at BIGINT NOT NULL);

-- The copy of a run's log: whole records, from the byte `first` of the log up to the byte `after`.
CREATE TABLE run_logs (run_id TEXT NOT NULL, first BIGINT NOT NULL, after BIGINT NOT NULL, data BYTEA NOT NULL, PRIMARY KEY (run_id, after));
