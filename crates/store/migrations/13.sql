-- A message that `steers` may join the turn that is under way. One that `goes_first` is ahead of the rest of its queue.
ALTER TABLE messages ADD COLUMN steers BIGINT NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN goes_first BIGINT NOT NULL DEFAULT 0;

-- The contents of a message's attachments, in the order in which its `body` names them.
CREATE TABLE attachments (
    message_id TEXT NOT NULL REFERENCES messages (id) ON DELETE CASCADE,
    number BIGINT NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (message_id, number)
);
