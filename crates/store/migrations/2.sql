ALTER TABLE counter ADD COLUMN event_seq BIGINT NOT NULL DEFAULT 0;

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
