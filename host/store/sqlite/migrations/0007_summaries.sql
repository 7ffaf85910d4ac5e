-- How many tasks there are to list, as each writer has changed that. A task counts for its agent, for its owner and, if
-- that is a subject, for the peer. For each of those it counts in two periods, of about a second and about an hour.
CREATE TABLE task_counts (
    scope TEXT NOT NULL, -- agent, owner or peer
    id INTEGER NOT NULL,
    bits INTEGER NOT NULL, -- the period is 2^bits milliseconds long
    period INTEGER NOT NULL, -- the task's `updated`, shifted right by as many bits
    skill INTEGER NOT NULL,
    state TEXT NOT NULL,
    writer INTEGER NOT NULL,
    tasks INTEGER NOT NULL,
    PRIMARY KEY (scope, id, bits, period, skill, state, writer)
) STRICT, WITHOUT ROWID;

INSERT INTO task_counts
    SELECT scope, id, bits, updated >> bits, skill, state, 0, count(*)
    FROM (SELECT 'agent' AS scope, agent AS id, skill, state, updated FROM tasks WHERE bare = 0
        UNION ALL SELECT 'owner', owner, skill, state, updated FROM tasks WHERE bare = 0
        UNION ALL SELECT 'peer', peer, skill, state, updated FROM tasks WHERE bare = 0 AND peer IS NOT NULL) AS listed,
        (SELECT 10 AS bits UNION ALL SELECT 22) AS lengths
    GROUP BY 1, 2, 3, 4, 5, 6;

DROP TABLE task_skills;
ALTER TABLE task_usage DROP COLUMN listed;

DROP INDEX tasks_by_owner;
DROP INDEX tasks_by_peer;
DROP INDEX tasks_by_context;
CREATE INDEX tasks_by_skill ON tasks (skill, state, updated) WHERE bare = 0;
CREATE INDEX tasks_by_owner ON tasks (owner, skill, state, updated) WHERE bare = 0;
CREATE INDEX tasks_by_peer ON tasks (peer, skill, state, updated) WHERE bare = 0 AND peer IS NOT NULL;
CREATE INDEX tasks_by_context ON tasks (context, owner);

-- Of the audit records that tell when a grant was made or used, the latest of each kind.
CREATE TABLE grant_records (
    chain INTEGER NOT NULL,
    kind BLOB NOT NULL,
    seq INTEGER NOT NULL, -- as in the table `audit`
    PRIMARY KEY (chain, kind)
) STRICT, WITHOUT ROWID;

-- The same records as before. Every record is tested against this, and a search that starts with a quote stops at each key.
DROP INDEX policy_records;
CREATE INDEX policy_records ON audit (seq) WHERE body LIKE '%policy":"%';
