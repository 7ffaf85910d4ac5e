-- The tables and columns of SQLite's migration of this number, in the same order. Their meaning is given there.
ALTER TABLE tasks ADD COLUMN wake BIGINT;
ALTER TABLE tasks ADD COLUMN run BIGINT NOT NULL DEFAULT 0;
CREATE INDEX suspended_tasks ON tasks (wake) WHERE wake IS NOT NULL;
CREATE TABLE logs (task BIGINT NOT NULL, turn BIGINT NOT NULL, length BIGINT NOT NULL, shown BIGINT NOT NULL DEFAULT 0,
    crashes BIGINT NOT NULL DEFAULT 0, key_write BIGINT, key_was_written BIGINT NOT NULL DEFAULT 0,
    restored BIGINT NOT NULL DEFAULT 0, PRIMARY KEY (task, turn));
CREATE TABLE log_chunks (task BIGINT NOT NULL, turn BIGINT NOT NULL, start BIGINT NOT NULL, bytes BYTEA NOT NULL,
    PRIMARY KEY (task, turn, start));
CREATE TABLE confirmations (id TEXT PRIMARY KEY, task BIGINT NOT NULL, agent BIGINT NOT NULL, expires BIGINT NOT NULL,
    notify BIGINT, attempts BIGINT NOT NULL, answer BYTEA, question BYTEA NOT NULL, action BYTEA NOT NULL);
CREATE INDEX confirmations_by_task ON confirmations (task);
CREATE INDEX open_confirmations ON confirmations (expires, agent) WHERE answer IS NULL;
CREATE INDEX untold_confirmations ON confirmations (notify) WHERE notify IS NOT NULL;
