-- The number of the newest activity record.
ALTER TABLE counter ADD COLUMN activity_seq BIGINT NOT NULL DEFAULT 0;

-- A batch of `count` activity records, which are numbered from `first_seq` on and ended between the two times. `size` is what
-- they take unpacked, and `bytes` what the row does. `summary` and `trigrams` are the batch's index. The large columns come
-- last, so that SQLite reads the others without them.
CREATE TABLE activity (
    first_seq BIGINT PRIMARY KEY,
    count BIGINT NOT NULL,
    size BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    oldest_at BIGINT NOT NULL,
    newest_at BIGINT NOT NULL,
    summary BYTEA NOT NULL,
    trigrams BYTEA NOT NULL,
    records BYTEA NOT NULL
);
CREATE INDEX activity_by_age ON activity (newest_at, bytes);

-- The unfinished activity record of a run. `ending` is the run's `body` once it has ended.
CREATE TABLE activity_runs (run_id TEXT PRIMARY KEY, record BYTEA NOT NULL, ending TEXT);
