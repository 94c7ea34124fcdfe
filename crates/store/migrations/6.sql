-- Set on a key that a browser holds: what that browser said it is.
ALTER TABLE keys ADD COLUMN device TEXT;

-- Links that each make one such key. `hash` is of the link's code, and `created_by` the name of a key.
CREATE TABLE pairings (hash TEXT PRIMARY KEY, name TEXT, scopes TEXT NOT NULL, created_by TEXT NOT NULL, expires_at BIGINT NOT NULL);
