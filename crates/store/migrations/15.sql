-- `body` is all that is remembered of a server's tools, as JSON. `version` goes up with each change to it.
CREATE TABLE pins (
    server TEXT PRIMARY KEY,
    version BIGINT NOT NULL,
    body TEXT NOT NULL
);
