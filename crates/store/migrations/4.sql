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
