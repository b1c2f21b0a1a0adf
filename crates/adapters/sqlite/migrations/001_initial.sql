-- Each row's value is JSON in its last column. The columns before it derive from that value,
-- and exist to be searched.

CREATE TABLE sessions (
    key        TEXT    NOT NULL PRIMARY KEY,
    version    INTEGER NOT NULL,
    agent      TEXT    NOT NULL,
    disposable INTEGER NOT NULL,
    -- From the entry, and null without one.
    updated_at INTEGER,
    archived   INTEGER,
    session_id TEXT,
    label      TEXT,
    spawned_by TEXT,
    has_task   INTEGER,
    search     TEXT,
    state      TEXT    NOT NULL
) STRICT;
CREATE INDEX sessions_by_update ON sessions (updated_at, key, agent, archived, disposable) WHERE updated_at IS NOT NULL;
CREATE INDEX sessions_by_id ON sessions (session_id);
CREATE INDEX sessions_by_parent ON sessions (spawned_by, has_task, updated_at, key) WHERE spawned_by IS NOT NULL;
CREATE UNIQUE INDEX sessions_by_label ON sessions (agent, label) WHERE label IS NOT NULL;

-- How many sessions have an entry, so that a list's total reads none of them.
CREATE TABLE session_counts (
    agent      TEXT    NOT NULL,
    disposable INTEGER NOT NULL,
    archived   INTEGER NOT NULL,
    sessions   INTEGER NOT NULL,
    PRIMARY KEY (agent, disposable, archived)
) STRICT, WITHOUT ROWID;

CREATE TABLE transcripts (
    session TEXT    NOT NULL,
    seq     INTEGER NOT NULL,
    entry   TEXT    NOT NULL,
    PRIMARY KEY (session, seq)
) STRICT;

CREATE TABLE runs (
    key       TEXT NOT NULL PRIMARY KEY,
    session   TEXT NOT NULL,
    due_at    INTEGER,
    ended_at  INTEGER,
    -- The run's source, while that has yet to settle it.
    unsettled TEXT,
    run       TEXT NOT NULL
) STRICT;
CREATE INDEX runs_open ON runs (session) WHERE ended_at IS NULL;
CREATE INDEX runs_due ON runs (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX runs_ended ON runs (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX runs_unsettled ON runs (unsettled, ended_at) WHERE unsettled IS NOT NULL;

CREATE TABLE outbox (
    position INTEGER PRIMARY KEY,
    key      TEXT    NOT NULL UNIQUE,
    version  INTEGER NOT NULL,
    route    TEXT    NOT NULL,
    state    TEXT    NOT NULL,
    open     INTEGER NOT NULL,
    due_at   INTEGER NOT NULL,
    delivery TEXT    NOT NULL
) STRICT;
CREATE INDEX outbox_open ON outbox (route, position) WHERE open;
CREATE INDEX outbox_by_state ON outbox (state, position, due_at);

-- The first open delivery of each route, so that finding work does not read a backlog.
CREATE TABLE outbox_heads (
    route    TEXT    NOT NULL PRIMARY KEY,
    position INTEGER NOT NULL,
    due_at   INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX outbox_heads_due ON outbox_heads (due_at, position);

CREATE TABLE records (
    namespace  TEXT    NOT NULL,
    key        TEXT    NOT NULL,
    version    INTEGER NOT NULL,
    expires_at INTEGER,
    value      BLOB    NOT NULL,
    PRIMARY KEY (namespace, key)
) STRICT;
CREATE INDEX records_expiring ON records (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE blobs (
    key        TEXT NOT NULL PRIMARY KEY,
    expires_at INTEGER,
    bytes      BLOB NOT NULL
) STRICT;
CREATE INDEX blobs_expiring ON blobs (expires_at) WHERE expires_at IS NOT NULL;
