-- Each row's value is in its last column, as JSON unless it is a record or a blob. The columns
-- before it derive from that value, and exist to be searched. Times are milliseconds since 1970.
--
-- Text is kept as bytea, which holds NUL and sorts by bytes whatever the database's encoding and
-- locale are. Rows are sent whole, as these tables' row types, so the order of columns matters.

CREATE TABLE sessions (
    key        bytea PRIMARY KEY,
    version    bigint,
    agent      bytea,
    disposable boolean,
    -- From the entry, and null without one.
    updated_at bigint,
    archived   boolean,
    session_id bytea,
    label      bytea,
    spawned_by bytea,
    has_task   boolean,
    search     bytea,
    state      bytea
);
CREATE INDEX sessions_by_update ON sessions (updated_at, key) WHERE updated_at IS NOT NULL;
CREATE INDEX sessions_by_id ON sessions (session_id);
CREATE INDEX sessions_by_parent ON sessions (spawned_by, has_task) WHERE spawned_by IS NOT NULL;
CREATE UNIQUE INDEX sessions_by_label ON sessions (agent, label) WHERE label IS NOT NULL;

-- How many sessions have an entry, so that a list's total reads none of them. Only the sum over
-- the stripes has meaning; they keep those who create sessions from waiting for one row.
CREATE TABLE session_counts (
    agent      bytea,
    disposable boolean,
    archived   boolean,
    stripe     integer,
    sessions   bigint NOT NULL,
    PRIMARY KEY (agent, disposable, archived, stripe)
);

CREATE TABLE transcripts (
    session bytea  NOT NULL,
    seq     bigint NOT NULL,
    entry   bytea  NOT NULL,
    PRIMARY KEY (session, seq)
);

CREATE TABLE runs (
    key       bytea CONSTRAINT runs_by_key PRIMARY KEY,
    session   bytea NOT NULL,
    due_at    bigint,
    ended_at  bigint,
    -- The run's source, while that has yet to settle it. Settling changes this column alone.
    unsettled bytea,
    run       bytea NOT NULL
);
CREATE INDEX runs_open ON runs (session) WHERE ended_at IS NULL;
CREATE INDEX runs_due ON runs (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX runs_ended ON runs (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX runs_unsettled ON runs (unsettled, ended_at) WHERE unsettled IS NOT NULL;

CREATE TABLE outbox (
    place    bigint GENERATED ALWAYS AS IDENTITY,
    key      bytea   PRIMARY KEY,
    version  bigint  NOT NULL,
    route    bytea   NOT NULL,
    state    bytea   NOT NULL,
    open     boolean NOT NULL,
    due_at   bigint  NOT NULL,
    delivery bytea   NOT NULL
);
CREATE INDEX outbox_open ON outbox (route, place) WHERE open;
CREATE INDEX outbox_by_state ON outbox (state, place);

-- The first open delivery of each route, so that finding work does not read a backlog.
CREATE TABLE outbox_heads (
    route  bytea  PRIMARY KEY,
    key    bytea  NOT NULL,
    place  bigint NOT NULL,
    due_at bigint NOT NULL
);
CREATE INDEX outbox_heads_due ON outbox_heads (due_at, place);

CREATE TABLE records (
    namespace  bytea  NOT NULL,
    key        bytea  NOT NULL,
    version    bigint NOT NULL,
    expires_at bigint,
    value      bytea  NOT NULL,
    PRIMARY KEY (namespace, key)
);
CREATE INDEX records_expiring ON records (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE blobs (
    key        bytea PRIMARY KEY,
    expires_at bigint,
    bytes      bytea NOT NULL
);
CREATE INDEX blobs_expiring ON blobs (expires_at) WHERE expires_at IS NOT NULL;
-- Media is compressed already.
ALTER TABLE blobs ALTER bytes SET STORAGE EXTERNAL;

-- The database's time, unless a test gives its own.
CREATE FUNCTION now_ms(given bigint) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT coalesce(given, floor(extract(epoch FROM statement_timestamp()) * 1000)::bigint)
$$;

-- Those who write for one chat take turns until they commit. Otherwise a delivery could appear
-- ahead of one that is already being sent, or be missed as the next head.
CREATE FUNCTION lock_routes(routes bytea[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    stripe integer;
BEGIN
    FOR stripe IN SELECT DISTINCT get_byte(sha256(route), 0) FROM unnest(routes) AS route ORDER BY 1 LOOP
        PERFORM pg_advisory_xact_lock('outbox'::regclass::oid::integer, stripe);
    END LOOP;
END $$;

-- Adds the deliveries whose keys are new, in order.
CREATE FUNCTION enqueue(deliveries outbox[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    d outbox;
BEGIN
    PERFORM lock_routes(ARRAY(SELECT route FROM unnest(deliveries)));
    FOREACH d IN ARRAY deliveries LOOP
        INSERT INTO outbox
        VALUES (DEFAULT, d.key, d.version, d.route, d.state, d.open, d.due_at, d.delivery)
        ON CONFLICT DO NOTHING RETURNING place INTO d.place;
        IF FOUND AND d.open THEN
            INSERT INTO outbox_heads VALUES (d.route, d.key, d.place, d.due_at) ON CONFLICT DO NOTHING;
        END IF;
    END LOOP;
END $$;

-- Replaces a delivery if it has the expected version, and says whether it had.
CREATE FUNCTION update_delivery(expected bigint, d outbox) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    routes bytea[] := ARRAY(SELECT d.route UNION SELECT route FROM outbox WHERE key = d.key);
    r      bytea;
BEGIN
    PERFORM lock_routes(routes);
    UPDATE outbox SET version = d.version, route = d.route, state = d.state, open = d.open,
        due_at = d.due_at, delivery = d.delivery
    WHERE key = d.key AND version = expected;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    FOREACH r IN ARRAY routes LOOP
        DELETE FROM outbox_heads WHERE route = r;
        INSERT INTO outbox_heads
        SELECT route, key, place, due_at FROM outbox WHERE open AND route = r ORDER BY place LIMIT 1;
    END LOOP;
    RETURN true;
END $$;

-- One commit of the ledger. A session without a version is deleted. Answers 'done', or, having
-- written nothing, 'conflict' or 'taken'. A label in use, or a run's key that another session is
-- taking at this moment, is a unique violation.
CREATE FUNCTION commit_session(
    expected bigint, s sessions, erase boolean, entries transcripts[],
    new_runs runs[], changed_runs runs[], deliveries outbox[]
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    is_current   boolean;
    was_archived boolean;
    r            runs;
BEGIN
    IF expected IS NULL THEN
        -- Only the key, so that a rival with the same label is a conflict as well.
        INSERT INTO sessions (key) VALUES (s.key) ON CONFLICT DO NOTHING;
    ELSE
        SELECT archived INTO was_archived FROM sessions WHERE key = s.key AND version = expected FOR UPDATE;
    END IF;
    is_current := FOUND;
    FOREACH r IN ARRAY new_runs LOOP
        IF EXISTS (SELECT FROM runs WHERE key = r.key) THEN
            DELETE FROM sessions WHERE key = s.key AND version IS NULL;
            RETURN 'taken';
        END IF;
    END LOOP;
    IF NOT is_current THEN
        RETURN 'conflict';
    END IF;

    IF s.version IS NULL THEN
        DELETE FROM sessions WHERE key = s.key;
    ELSE
        UPDATE sessions SET
            version = s.version, agent = s.agent, disposable = s.disposable,
            updated_at = s.updated_at, archived = s.archived, session_id = s.session_id,
            label = s.label, spawned_by = s.spawned_by, has_task = s.has_task, search = s.search,
            state = s.state
        WHERE key = s.key;
    END IF;
    IF was_archived IS DISTINCT FROM s.archived THEN
        -- In a fixed order, so that two cannot deadlock.
        INSERT INTO session_counts AS counts
        SELECT s.agent, s.disposable, archived, get_byte(sha256(s.key), 0) % 16, change
        FROM (VALUES (was_archived, -1), (s.archived, 1)) AS changes (archived, change)
        WHERE archived IS NOT NULL ORDER BY archived
        ON CONFLICT (agent, disposable, archived, stripe)
        DO UPDATE SET sessions = counts.sessions + excluded.sessions;
    END IF;
    IF erase THEN
        DELETE FROM transcripts WHERE session = s.key;
    END IF;
    INSERT INTO transcripts SELECT * FROM unnest(entries);
    INSERT INTO runs SELECT * FROM unnest(new_runs);
    FOREACH r IN ARRAY changed_runs LOOP
        UPDATE runs SET due_at = r.due_at, ended_at = r.ended_at, unsettled = r.unsettled, run = r.run
        WHERE key = r.key;
    END LOOP;
    IF cardinality(deliveries) > 0 THEN
        PERFORM enqueue(deliveries);
    END IF;
    RETURN 'done';
END $$;

-- Without a version it deletes the record.
CREATE TYPE record_write AS (
    namespace bytea, key bytea, expected bigint, version bigint, ttl bigint, value bytea
);

-- Makes all of the writes, or none, and says which. They come sorted, so that batches cannot deadlock.
CREATE FUNCTION write_records(at_ms bigint, writes record_write[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    w record_write;
BEGIN
    FOREACH w IN ARRAY writes LOOP
        -- Locks the record. An absent one gets a row to lock, which has always been expired.
        INSERT INTO records VALUES (w.namespace, w.key, 0, -1, '')
        ON CONFLICT (namespace, key) DO UPDATE SET version = 0 WHERE false;
        IF w.expected IS DISTINCT FROM (
            SELECT version FROM records
            WHERE namespace = w.namespace AND key = w.key AND (expires_at IS NULL OR expires_at > at_ms)
        ) THEN
            RETURN false;
        END IF;
    END LOOP;
    FOREACH w IN ARRAY writes LOOP
        IF w.version IS NULL THEN
            DELETE FROM records WHERE namespace = w.namespace AND key = w.key;
        ELSE
            UPDATE records SET version = w.version, expires_at = at_ms + w.ttl, value = w.value
            WHERE namespace = w.namespace AND key = w.key;
        END IF;
    END LOOP;
    RETURN true;
END $$;
