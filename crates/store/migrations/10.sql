-- What an approved call gave back, while that is kept. It can be large, so it is read only to be delivered.
CREATE TABLE approval_results (id TEXT PRIMARY KEY, result TEXT NOT NULL);

-- Set once an approval is over and nobody waits for its outcome. It is removed some time after that.
ALTER TABLE approvals ADD COLUMN closed_at BIGINT;
CREATE INDEX approvals_by_close ON approvals (closed_at);

-- A hash of the rules that a grant lifts, its command and its project. It is empty on a grant from before this format,
-- which knows none of them. Such a grant for a run, a hook or an agent would allow every command or file, so it ends here.
ALTER TABLE grants ADD COLUMN coverage TEXT NOT NULL DEFAULT '';
DELETE FROM grants WHERE action LIKE 'run:%' OR action LIKE 'hook:%' OR action LIKE 'agent:%';
