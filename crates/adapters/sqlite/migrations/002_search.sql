-- A search of sessions reads this index alone.
DROP INDEX sessions_by_update;
CREATE INDEX sessions_by_update ON sessions (updated_at, key, agent, archived, disposable, search)
WHERE updated_at IS NOT NULL;
