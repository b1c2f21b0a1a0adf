-- From this format on, a file lasts for as long as a transcript refers to it, and the gateway keeps
-- records of the files that none does and of the sessions that are deleted but not erased.

-- The JSON is searched as text, so that a damaged value keeps its files too. A quote inside a
-- string is escaped, so nobody's words can pass for a reference.
CREATE TEMP TABLE referenced AS
WITH RECURSIVE rests (rest, is_reference) AS (
    SELECT entry, false FROM transcripts WHERE instr(entry, '"blob":"')
    UNION ALL SELECT run, false FROM runs WHERE ended_at IS NULL
    UNION ALL SELECT substr(rest, instr(rest, '"blob":"') + 8), true FROM rests WHERE instr(rest, '"blob":"')
)
SELECT DISTINCT substr(rest, 1, instr(rest, '"') - 1) AS key FROM rests WHERE is_reference;

UPDATE blobs SET expires_at = NULL
WHERE expires_at IS NOT NULL AND key GLOB 'outbound/*' AND key IN referenced;
DELETE FROM blobs WHERE key GLOB 'inbound/*' AND key NOT IN referenced;
DROP TABLE referenced;

INSERT INTO records
SELECT 'deleted-sessions', key, random(), NULL, CAST('{}' AS BLOB) FROM sessions
WHERE updated_at IS NULL AND state GLOB '*"start":[1-9]*';
