-- The tables and columns of SQLite's migration of this number, in the same order. Their meaning is given there.
ALTER TABLE tasks ADD COLUMN steered_by TEXT DEFAULT 'what it read before Writ kept track of that';
ALTER TABLE tasks ADD COLUMN vouched BIGINT NOT NULL DEFAULT 0;
ALTER TABLE kv ADD COLUMN steered BIGINT NOT NULL DEFAULT 1;
CREATE TABLE steered_files (path BYTEA PRIMARY KEY);
