-- `lease_until` is on the database's clock. `last_change` names the node's latest commit, for when its answer is lost.
ALTER TABLE nodes ADD COLUMN url TEXT NOT NULL DEFAULT '';
ALTER TABLE nodes ADD COLUMN lease_until BIGINT NOT NULL DEFAULT 0;
ALTER TABLE nodes ADD COLUMN retired_at BIGINT;
ALTER TABLE nodes ADD COLUMN last_change TEXT NOT NULL DEFAULT '';

-- 1 on a token that is in the data folders of other nodes too.
ALTER TABLE key_tokens ADD COLUMN is_common BIGINT NOT NULL DEFAULT 0;

-- These count the changes to keys, and to what is remembered of plans.
ALTER TABLE counter ADD COLUMN keys_seq BIGINT NOT NULL DEFAULT 0;
ALTER TABLE counter ADD COLUMN prps_seq BIGINT NOT NULL DEFAULT 0;

-- The copy of a run's log: whole records, from the byte `first` of the log up to the byte `after`.
CREATE TABLE run_logs (run_id TEXT NOT NULL, first BIGINT NOT NULL, after BIGINT NOT NULL, data BYTEA NOT NULL, PRIMARY KEY (run_id, after));
