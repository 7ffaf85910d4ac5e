-- While it is suspended: when a server is to take it up again.
ALTER TABLE tasks ADD COLUMN wake INTEGER;
-- How often it has been suspended, lost or taken up. A server that has an older number can no longer write for it.
ALTER TABLE tasks ADD COLUMN run INTEGER NOT NULL DEFAULT 0;
CREATE INDEX suspended_tasks ON tasks (wake) WHERE wake IS NOT NULL;

-- The turns that keep a log. Its bytes are in log_chunks, each of which begins where the one before it ends.
CREATE TABLE logs (
    task INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    length INTEGER NOT NULL,
    shown INTEGER NOT NULL DEFAULT 0, -- how many of the skill's statuses and chunks are among the task's events
    crashes INTEGER NOT NULL DEFAULT 0, -- since it was last suspended
    key_write INTEGER, -- the number of the last action that wrote a stored key
    key_was_written INTEGER NOT NULL DEFAULT 0, -- whether that one's condition held
    restored INTEGER NOT NULL DEFAULT 0, -- it came from a backup, and may have gone on since that was made
    PRIMARY KEY (task, turn)
) STRICT, WITHOUT ROWID;

CREATE TABLE log_chunks (
    task INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    start INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    UNIQUE (task, turn, start)
) STRICT;

-- Actions that a person is asked about. They are also the queue of the operator's webhook.
CREATE TABLE confirmations (
    id TEXT PRIMARY KEY,
    task INTEGER NOT NULL,
    agent INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    notify INTEGER, -- when the webhook is next owed word of it
    attempts INTEGER NOT NULL,
    answer BLOB, -- the JSON of `ConfirmationAnswer`, once it has one
    question BLOB NOT NULL, -- the JSON of `Question`
    action BLOB NOT NULL
) STRICT;

CREATE INDEX confirmations_by_task ON confirmations (task);
CREATE INDEX open_confirmations ON confirmations (expires, agent) WHERE answer IS NULL;
CREATE INDEX untold_confirmations ON confirmations (notify) WHERE notify IS NOT NULL;
