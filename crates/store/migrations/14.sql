-- The sign-in to each remote server. The tokens in `body` are encrypted. `version` goes up with every change.
CREATE TABLE sign_ins (
    server TEXT PRIMARY KEY,
    version BIGINT NOT NULL,
    body TEXT NOT NULL
);

-- A sign-in that a person has begun in a browser.
CREATE TABLE logins (
    id TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    body TEXT NOT NULL
);
