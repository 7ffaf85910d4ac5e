-- The tables and columns of SQLite's migration of this number, in the same order. Their meaning is given there.
CREATE TABLE task_counts (scope TEXT NOT NULL, id BIGINT NOT NULL, bits BIGINT NOT NULL, period BIGINT NOT NULL,
    skill BIGINT NOT NULL, state TEXT NOT NULL, writer BIGINT NOT NULL, tasks BIGINT NOT NULL,
    PRIMARY KEY (scope, id, bits, period, skill, state, writer));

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

CREATE TABLE grant_records (chain BIGINT NOT NULL, kind BYTEA NOT NULL, seq BIGINT NOT NULL, PRIMARY KEY (chain, kind));

DROP INDEX policy_records;
CREATE INDEX policy_records ON audit (seq) WHERE body LIKE '%policy":"%';
