DROP FUNCTION commit_session;

-- Commits of the ledger, each for another session. `keys`, `expected` and `states` run in parallel,
-- as do `senders` and `deliveries`. A session without a version is deleted.
--
-- Answers with the sessions that are done, and those whose new run's key is taken. The others had
-- another version. A label in use, or a run's key that is being taken at this moment, is a unique
-- violation, which undoes the whole batch.
--
-- Rows are locked table by table and in the order of their keys, so that two batches cannot deadlock.
-- Planning would cost more than the work, so each statement is written to have one good plan. That is
-- why joins say IS NOT DISTINCT FROM, which no plan can answer by reading a whole table.
CREATE FUNCTION commit_sessions(
    keys bytea[], expected bigint[], states sessions[], erased bytea[], entries transcripts[],
    new_runs runs[], changed_runs runs[], senders bytea[], deliveries outbox[],
    OUT done bytea[], OUT taken bytea[]
) LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    locked       bytea[];
    was_archived boolean[];
    is_recounted boolean;
    is_deleting  boolean;
BEGIN
    IF array_position(expected, NULL) IS NOT NULL THEN
        -- Only the key, so that a rival with the same label is a conflict as well.
        INSERT INTO sessions (key)
        SELECT key FROM unnest(keys, expected) AS wanted (key, version) WHERE version IS NULL ORDER BY key
        ON CONFLICT DO NOTHING;
    END IF;
    SELECT coalesce(array_agg(key), '{}'), array_agg(archived),
        bool_or(archived IS DISTINCT FROM (next).archived), bool_or((next).version IS NULL)
    INTO locked, was_archived, is_recounted, is_deleting
    FROM (
        SELECT key, archived, states[array_position(keys, key)] AS next FROM sessions
        WHERE key = ANY (keys) AND version IS NOT DISTINCT FROM expected[array_position(keys, key)]
        ORDER BY key FOR UPDATE
    ) AS current;

    done := locked;
    taken := '{}';
    IF cardinality(new_runs) > 0 THEN
        taken := ARRAY(
            SELECT session FROM unnest(new_runs) AS new WHERE (SELECT true FROM runs WHERE key = new.key)
        );
    END IF;
    IF cardinality(taken) > 0 THEN
        DELETE FROM sessions WHERE key = ANY (taken) AND version IS NULL;
        done := ARRAY(SELECT unnest(locked) EXCEPT SELECT unnest(taken));
    END IF;

    IF is_deleting THEN
        DELETE FROM sessions WHERE key = ANY (done) AND (states[array_position(keys, key)]).version IS NULL;
    END IF;
    UPDATE sessions SET
        version = s.version, agent = s.agent, disposable = s.disposable,
        updated_at = s.updated_at, archived = s.archived, session_id = s.session_id,
        label = s.label, spawned_by = s.spawned_by, has_task = s.has_task, search = s.search,
        state = s.state
    FROM unnest(states) AS s WHERE sessions.key = ANY (done) AND s.key IS NOT DISTINCT FROM sessions.key;

    IF cardinality(erased) > 0 THEN
        DELETE FROM transcripts WHERE session = ANY (ARRAY(SELECT unnest(erased) INTERSECT SELECT unnest(done)));
    END IF;
    INSERT INTO transcripts SELECT * FROM unnest(entries) WHERE session = ANY (done);
    IF cardinality(new_runs) > 0 THEN
        INSERT INTO runs SELECT * FROM unnest(new_runs) WHERE session = ANY (done) ORDER BY key;
    END IF;
    IF cardinality(changed_runs) > 0 THEN
        UPDATE runs SET due_at = r.due_at, ended_at = r.ended_at, unsettled = r.unsettled, run = r.run
        FROM unnest(changed_runs) AS r
        WHERE runs.key = ANY (ARRAY(SELECT key FROM unnest(changed_runs) WHERE session = ANY (done)))
            AND r.key IS NOT DISTINCT FROM runs.key;
    END IF;

    IF is_recounted THEN
        INSERT INTO session_counts AS counts
        SELECT s.agent, s.disposable, change.archived, get_byte(sha256(s.key), 0) % 16, sum(change.by)
        FROM unnest(states) AS s, LATERAL (
            VALUES (was_archived[array_position(locked, s.key)], -1), (s.archived, 1)
        ) AS change (archived, by)
        WHERE s.key = ANY (done) AND change.archived IS NOT NULL
        GROUP BY 1, 2, 3, 4 HAVING sum(change.by) <> 0 ORDER BY 1, 2, 3, 4
        ON CONFLICT (agent, disposable, archived, stripe)
        DO UPDATE SET sessions = counts.sessions + excluded.sessions;
    END IF;
    IF cardinality(deliveries) > 0 THEN
        PERFORM enqueue(ARRAY(
            SELECT deliveries[place] FROM generate_subscripts(senders, 1) AS place
            WHERE senders[place] = ANY (done) ORDER BY place
        ));
    END IF;
END $$;
