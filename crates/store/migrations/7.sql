-- JSON: when a key expires, and what it is narrowed to.
ALTER TABLE keys ADD COLUMN terms TEXT NOT NULL DEFAULT '{}';

-- Set on a token that a newer one has replaced. Its row stays, so that it is never taken for a new token.
ALTER TABLE key_tokens ADD COLUMN expires_at BIGINT;
