-- One row: the host itself.
CREATE TABLE host (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    audit_chain TEXT NOT NULL,
    audit_key TEXT NOT NULL, -- sealed under the master key
    generation INTEGER NOT NULL DEFAULT 0,
    trust TEXT NOT NULL DEFAULT '{}', -- the JSON of `Trust`
    default_agent INTEGER REFERENCES agents ON DELETE SET NULL
) STRICT;

-- The policy. Each body is the JSON of the type of that name in `policy`.
CREATE TABLE agents (id INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT;

CREATE TABLE skills (
    id INTEGER PRIMARY KEY,
    agent INTEGER NOT NULL REFERENCES agents ON DELETE CASCADE,
    body TEXT NOT NULL
) STRICT;

CREATE TABLE peers (
    id INTEGER PRIMARY KEY,
    agent INTEGER NOT NULL REFERENCES agents ON DELETE CASCADE,
    body TEXT NOT NULL
) STRICT;

CREATE TABLE secrets (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;

CREATE TABLE api_keys (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;

CREATE TABLE models (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;

-- The folder name of every peer that there has been, so that none is given out twice.
CREATE TABLE peer_folders (name TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

CREATE TABLE files (digest BLOB PRIMARY KEY, bytes BLOB NOT NULL) STRICT;

-- Every file that a skill has had, and since when.
CREATE TABLE skill_versions (
    skill INTEGER NOT NULL REFERENCES skills ON DELETE CASCADE,
    digest BLOB NOT NULL REFERENCES files,
    added INTEGER NOT NULL,
    PRIMARY KEY (skill, digest)
) STRICT;

-- Tasks outlive their agent, skill and peer until they are pruned, so they have no foreign keys.
-- Times are milliseconds since 1970.
CREATE TABLE tasks (
    row INTEGER PRIMARY KEY,
    id BLOB NOT NULL UNIQUE,
    agent INTEGER NOT NULL,
    owner INTEGER NOT NULL,
    skill INTEGER NOT NULL,
    digest BLOB NOT NULL,
    context BLOB NOT NULL,
    dialect TEXT NOT NULL,
    state TEXT NOT NULL,
    updated INTEGER NOT NULL,
    deadline INTEGER NOT NULL,
    version INTEGER NOT NULL,
    turns INTEGER NOT NULL,
    output_bytes INTEGER NOT NULL,
    stored_bytes INTEGER NOT NULL,
    bare INTEGER NOT NULL,
    server INTEGER, -- while it runs on a server that holds a lease
    alias BLOB, -- the owner's own id for it
    trace TEXT, -- unless it is the task's own id
    timeline BLOB, -- a line of JSON for each turn that has ended
    saved BLOB,
    events BLOB -- all of them, if it ended in its first commit; otherwise they are in task_events
) STRICT;

CREATE INDEX tasks_by_owner ON tasks (owner, updated);
CREATE INDEX tasks_by_context ON tasks (owner, context);
CREATE UNIQUE INDEX tasks_by_alias ON tasks (owner, alias) WHERE alias IS NOT NULL;
CREATE INDEX running_tasks ON tasks (deadline) WHERE state = 'working';
CREATE INDEX paused_tasks ON tasks (skill, digest) WHERE state = 'input-required' OR state = 'auth-required';

-- Each row is a JSON array of events, the last of which brought the task to `version`.
CREATE TABLE task_events (
    task INTEGER NOT NULL,
    version INTEGER NOT NULL,
    events BLOB NOT NULL,
    UNIQUE (task, version)
) STRICT;

-- Idempotency keys. Each leads to the turn of a task that began behind `version`.
CREATE TABLE send_keys (
    owner INTEGER NOT NULL,
    key BLOB NOT NULL,
    fingerprint BLOB NOT NULL,
    task INTEGER NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (owner, key)
) STRICT, WITHOUT ROWID;

CREATE INDEX send_keys_by_task ON send_keys (task);

-- Push configs. They are also the queue: what a webhook is owed is its task's events behind `sent`.
CREATE TABLE webhooks (
    row INTEGER PRIMARY KEY AUTOINCREMENT,
    task INTEGER NOT NULL,
    owner INTEGER NOT NULL,
    id BLOB NOT NULL,
    dialect TEXT NOT NULL,
    sent INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    due INTEGER, -- null while it is owed nothing
    config TEXT NOT NULL, -- sealed under the master key
    UNIQUE (task, id)
) STRICT;

CREATE INDEX due_webhooks ON webhooks (owner, due) WHERE due IS NOT NULL;

-- The size of each owner's tasks, and how many it can list, as each writer has changed them.
CREATE TABLE task_usage (
    owner INTEGER NOT NULL,
    writer INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    listed INTEGER NOT NULL,
    PRIMARY KEY (owner, writer)
) STRICT, WITHOUT ROWID;

-- Until when each of several servers counts as alive.
CREATE TABLE servers (id INTEGER PRIMARY KEY, until INTEGER NOT NULL) STRICT;

CREATE TABLE kv_spaces (
    id INTEGER PRIMARY KEY,
    skill INTEGER NOT NULL REFERENCES skills ON DELETE CASCADE,
    owner INTEGER NOT NULL,
    context BLOB NOT NULL, -- empty unless the space belongs to one context
    bytes INTEGER NOT NULL, -- where the context is empty, it includes the bytes of all the owner's contexts
    UNIQUE (owner, context, skill)
) STRICT;

CREATE TABLE kv (
    space INTEGER NOT NULL REFERENCES kv_spaces ON DELETE CASCADE,
    key BLOB NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (space, key)
) STRICT;

-- The answers to a task's labelled calls to peers.
CREATE TABLE labels (task INTEGER NOT NULL, label BLOB NOT NULL, body BLOB NOT NULL, UNIQUE (task, label)) STRICT;

-- What is rationed beyond one task: a skill's tokens in a day, and the sends of a trace.
CREATE TABLE meters (name TEXT PRIMARY KEY, used INTEGER NOT NULL, updated INTEGER NOT NULL) STRICT, WITHOUT ROWID;

CREATE INDEX meters_by_time ON meters (updated);

-- Handshakes between their two steps.
CREATE TABLE challenges (row INTEGER PRIMARY KEY, nonce BLOB NOT NULL UNIQUE, body TEXT NOT NULL) STRICT;

-- Proofs that have been used, each for as long as its date would let it in.
CREATE TABLE spent_proofs (
    until INTEGER NOT NULL,
    statement BLOB NOT NULL,
    PRIMARY KEY (until, statement)
) STRICT, WITHOUT ROWID;

CREATE TABLE contacts (
    peer INTEGER PRIMARY KEY REFERENCES peers ON DELETE CASCADE,
    seen INTEGER,
    failed INTEGER,
    error BLOB,
    session TEXT -- the token that it gave this host, sealed under the master key
) STRICT;

-- Messages sent to peers. The body is the JSON of `Exchange`.
CREATE TABLE exchanges (
    id BLOB PRIMARY KEY,
    agent INTEGER NOT NULL,
    peer INTEGER NOT NULL REFERENCES peers ON DELETE CASCADE,
    time INTEGER NOT NULL,
    context BLOB,
    task BLOB,
    sender TEXT,
    body TEXT NOT NULL
) STRICT;

CREATE INDEX exchanges_by_time ON exchanges (time);
CREATE INDEX exchanges_by_context ON exchanges (peer, context);
CREATE INDEX exchanges_by_task ON exchanges (peer, task);

-- Audit chains, each with the last of its records that was pruned.
CREATE TABLE chains (number INTEGER PRIMARY KEY, pruned INTEGER NOT NULL DEFAULT 0, pruned_hash BLOB) STRICT;

CREATE TABLE audit (
    seq INTEGER PRIMARY KEY, -- the chain's number times 2^48, plus the record's
    body TEXT NOT NULL,
    hash BLOB NOT NULL,
    signature BLOB
) STRICT;
