-- What was stored before this was kept counts as steered, since nothing says that it was not.

-- The first untrusted text that the task read, in a few words.
ALTER TABLE tasks ADD COLUMN steered_by TEXT DEFAULT 'what it read before Writ kept track of that';
-- Each of its caller's messages was vouched for when it came.
ALTER TABLE tasks ADD COLUMN vouched INTEGER NOT NULL DEFAULT 0;
ALTER TABLE kv ADD COLUMN steered INTEGER NOT NULL DEFAULT 1;

-- The files that steered tasks have written, by real path in lower case and with a slash behind it. A folder stands for
-- all that is in it.
CREATE TABLE steered_files (path BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;
