-- Every migration runs unchanged on SQLite and PostgreSQL. Times are milliseconds since 1970, in UTC.

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- One row. Every change updates it first, so changes commit in the order of the numbers that they draw from it.
CREATE TABLE counter (audit_seq BIGINT NOT NULL, audit_hash TEXT NOT NULL);
INSERT INTO counter VALUES (0, '');

-- The epoch counts a node's starts.
CREATE TABLE nodes (id TEXT PRIMARY KEY, epoch BIGINT NOT NULL, started_at BIGINT NOT NULL);

CREATE TABLE keys (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    scopes TEXT NOT NULL,
    rate BIGINT,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);
CREATE UNIQUE INDEX keys_by_live_name ON keys (name) WHERE revoked_at IS NULL;

-- Apart from the key, so that a key keeps its identity when its token changes. `node` is set on a token that lives
-- in that node's data folder.
CREATE TABLE key_tokens (hash TEXT PRIMARY KEY, key_id TEXT NOT NULL REFERENCES keys (id), node TEXT);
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
