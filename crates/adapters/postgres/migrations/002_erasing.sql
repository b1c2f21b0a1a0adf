-- From this format on, a file lasts for as long as a transcript refers to it, and the gateway keeps
-- records of the files that none does and of the sessions that are deleted but not erased.

-- The JSON is searched as text, so that a damaged value keeps its files too. A quote inside a
-- string is escaped, so nobody's words can pass for a reference.
WITH referenced AS (
    SELECT DISTINCT convert_to(found[1], 'UTF8') AS key
    FROM (
        SELECT entry FROM transcripts WHERE position('"blob":"' IN entry) > 0
        UNION ALL SELECT run FROM runs WHERE ended_at IS NULL
    ) AS stored (value), regexp_matches(encode(value, 'escape'), '"blob":"([^"]*)"', 'g') AS found
), kept AS (
    UPDATE blobs SET expires_at = NULL
    WHERE expires_at IS NOT NULL AND key LIKE 'outbound/%' AND key IN (SELECT key FROM referenced)
)
DELETE FROM blobs
WHERE key LIKE 'inbound/%' AND NOT EXISTS (SELECT FROM referenced WHERE referenced.key = blobs.key);

INSERT INTO records
SELECT 'deleted-sessions', key, version, NULL, '{}' FROM sessions
WHERE updated_at IS NULL AND encode(state, 'escape') ~ '"start":[1-9]';

-- Any user of the database may listen and notify on any channel whose name they know, so the bus
-- has a name that only those who can read this schema know.
CREATE TABLE bus (channel text NOT NULL);
INSERT INTO bus VALUES ('cheliped_' || replace(gen_random_uuid()::text, '-', ''));
