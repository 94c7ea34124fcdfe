-- Without these, a start reads every approval that was ever made, and a caller's list by state all of its runs.
CREATE INDEX approvals_unsettled ON approvals (node) WHERE due_at IS NOT NULL;
CREATE INDEX runs_by_caller_and_state ON runs (caller_id, state, seq);
