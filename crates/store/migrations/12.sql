-- `body` is the task as JSON, and `private` what only the daemon needs of it. `node` has its checkout. While it `is_busy`,
-- that node has steps to take for it. `closed_at` is set when it is merged or discarded. The last two columns are its agent,
-- as in the table `agents`.
CREATE TABLE tasks (
    id TEXT PRIMARY KEY,
    seq BIGINT NOT NULL UNIQUE,
    node TEXT NOT NULL,
    caller_id TEXT NOT NULL,
    state TEXT NOT NULL,
    is_busy BIGINT NOT NULL,
    closed_at BIGINT,
    body TEXT NOT NULL,
    private TEXT NOT NULL,
    agent_body TEXT,
    agent_private TEXT
);
CREATE INDEX tasks_by_state ON tasks (state, seq);
CREATE INDEX tasks_by_caller ON tasks (caller_id, seq);
CREATE INDEX tasks_by_business ON tasks (is_busy, seq);
CREATE INDEX tasks_by_close ON tasks (closed_at);

-- The task for which an approval was asked.
ALTER TABLE approvals ADD COLUMN task TEXT;
CREATE INDEX approvals_by_task ON approvals (task, seq);
