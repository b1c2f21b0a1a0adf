-- Orders the messages of `submit`.
CREATE SEQUENCE submissions;

-- The same as `cheliped_store::digest::digest(parts, 16)`.
CREATE FUNCTION digest_of(VARIADIC parts text[]) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT left(encode(sha256(string_agg(int8send(length(utf8)::bigint) || utf8, '' ORDER BY place)), 'hex'), 32)
    FROM unnest(parts) WITH ORDINALITY AS numbered (part, place), convert_to(part, 'UTF8') AS utf8
$$;

-- Sends a user's message as part of the caller's transaction, and returns its run's id. The ledger's
-- rules are not in the database, so this only stores the message and queues it, for any node to admit.
CREATE FUNCTION submit(
    tenant text, user_id text, conversation text, message text,
    key text DEFAULT NULL, context jsonb DEFAULT NULL
) RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    topic CONSTANT bytea := 'submissions';
    name        text;
    id          text;
    run_id      text;
    fingerprint text;
    place       bigint := nextval('submissions');
    stored      bytea;
BEGIN
    submit.key := coalesce(submit.key, gen_random_uuid()::text);
    FOR name, id IN
        VALUES ('tenant', tenant), ('user_id', user_id), ('conversation', conversation), ('key', submit.key)
    LOOP
        IF id IS NULL OR length(convert_to(id, 'UTF8')) NOT BETWEEN 1 AND 256
            OR id ~ '[\u0001-\u001f\u007f-\u009f]'
        THEN
            RAISE invalid_parameter_value USING
                MESSAGE = name || ' must have 1 to 256 bytes, and no control character';
        END IF;
    END LOOP;
    IF message IS NULL OR length(convert_to(message, 'UTF8')) > 4 << 20 OR message !~ '\S' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'message must have some text, and at most 4 MiB';
    END IF;
    IF length(convert_to(context::text, 'UTF8')) > 64 << 10 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'context can have at most 64 KiB';
    END IF;

    run_id := digest_of(tenant, user_id, submit.key);
    fingerprint := digest_of(conversation, message, coalesce(context::text, ''));
    -- A record that expires is one that the gateway has refused, and so its key is free. Any other is
    -- left unlocked, since a node may be about to delete it.
    DELETE FROM records
    WHERE namespace = 'submitted' AND records.key = convert_to(run_id, 'UTF8') AND expires_at IS NOT NULL;
    INSERT INTO records VALUES ('submitted', convert_to(run_id, 'UTF8'), place, NULL, convert_to(json_build_object(
        'order', place, 'at', floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint,
        'tenant', tenant, 'user', user_id, 'conversation', conversation, 'text', message,
        'key', submit.key, 'context', context::text, 'fingerprint', fingerprint
    )::text, 'UTF8')) ON CONFLICT DO NOTHING;
    IF FOUND THEN
        INSERT INTO records VALUES (topic, convert_to(concat_ws(
            '/', digest_of(tenant), digest_of(user_id, conversation), lpad(place::text, 19, '0'), run_id
        ), 'UTF8'), place, NULL, '');
    END IF;

    -- A node deletes the record only after it has stored the run, so one of the two is found.
    FOR stored IN
        SELECT value FROM records WHERE namespace = 'submitted' AND records.key = convert_to(run_id, 'UTF8')
        UNION ALL SELECT run FROM runs WHERE runs.key = convert_to('user:' || run_id, 'UTF8')
    LOOP
        IF position(convert_to('"' || fingerprint || '"', 'UTF8') IN stored) = 0 THEN
            RAISE unique_violation USING MESSAGE = 'this key has been used for another message';
        END IF;
    END LOOP;

    -- An empty message on the bus, as the only part of its batch.
    PERFORM pg_notify(channel, '0 0 1 ' || encode(int4send(length(topic)) || topic || int4send(0), 'base64'))
    FROM bus;
    RETURN run_id;
END $$;
REVOKE EXECUTE ON FUNCTION submit FROM PUBLIC;
