-- The JSON of `ApprovalPins`.
ALTER TABLE host ADD COLUMN approval_pins TEXT NOT NULL DEFAULT '{}';

-- The records that bind the policy, the latest of which is looked up whenever the policy is loaded.
CREATE INDEX policy_records ON audit (seq) WHERE body LIKE '%"policy":"%';

-- The task here whose skill started the remote one, until that task's cancellation has been passed on.
ALTER TABLE exchanges ADD COLUMN started_by BLOB;
CREATE INDEX exchanges_by_starter ON exchanges (started_by) WHERE started_by IS NOT NULL;

-- The skills of which an owner may have tasks. While all are in its scope, listing its tasks needs no filter.
CREATE TABLE task_skills (owner INTEGER NOT NULL, skill INTEGER NOT NULL, PRIMARY KEY (owner, skill)) STRICT, WITHOUT ROWID;
INSERT INTO task_skills SELECT DISTINCT owner, skill FROM tasks;
