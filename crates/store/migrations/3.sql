-- `body` is the approval as JSON, and `private` what only the daemon needs of it. `binding` is a hash of the caller,
-- the action and its arguments; a repeat of the call joins the approval while it `is_open`. `due_at` is when it next
-- needs attention. A change must name the `version` that it saw. `node` and `epoch` name who acts on it.
CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    seq BIGINT NOT NULL UNIQUE,
    version BIGINT NOT NULL,
    node TEXT NOT NULL,
    epoch BIGINT NOT NULL,
    caller_id TEXT NOT NULL,
    binding TEXT NOT NULL,
    state TEXT NOT NULL,
    is_open BIGINT NOT NULL,
    due_at BIGINT,
    body TEXT NOT NULL,
    private TEXT NOT NULL
);
CREATE UNIQUE INDEX approvals_by_open_binding ON approvals (binding) WHERE is_open = 1;
CREATE INDEX approvals_by_binding ON approvals (binding, seq);
CREATE INDEX approvals_by_state ON approvals (state, seq);
CREATE INDEX approvals_by_caller ON approvals (caller_id, state);
CREATE INDEX approvals_by_due ON approvals (due_at);

-- A caller may take an action without being asked again, until `expires_at`. `body` is the grant as JSON.
CREATE TABLE grants (id TEXT PRIMARY KEY, caller_id TEXT NOT NULL, action TEXT NOT NULL, expires_at BIGINT NOT NULL, body TEXT NOT NULL);

-- What has not been delivered yet. `target` is a hash of its URL, which may be a secret. A row without `due_at` is dead.
CREATE TABLE notifications (
    id TEXT PRIMARY KEY,
    target TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    payload TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    due_at BIGINT,
    error TEXT NOT NULL
);
