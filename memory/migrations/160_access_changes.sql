-- Access that was given or taken away, until its commit passes it on to revoked.jsonl.
CREATE TABLE access_changes (
    id     INTEGER PRIMARY KEY,
    access TEXT NOT NULL,  -- JSON: its kind, then what names it in any copy of the database
    taken  INTEGER NOT NULL
);

-- What an older copy may still give, with the row that gives it.
CREATE VIEW given_access (kind, id, access) AS
SELECT 'grant', id, json_array('grant', person, scope, rule) FROM grants
UNION ALL SELECT 'account', id, json_array('account', connector, instance, user, person) FROM accounts
UNION ALL SELECT 'personal', id, json_array('personal', place) FROM rooms WHERE personal
UNION ALL SELECT 'training', scope, json_array('training', scope) FROM training_consents
UNION ALL SELECT 'webhook', job, json_array('webhook', name, secret) FROM webhooks
UNION ALL SELECT 'job', json_array(jobs.id, value), json_array('job', jobs.id, value)
FROM jobs, json_each(options, '$.grants');

CREATE TRIGGER grant_given AFTER INSERT ON grants BEGIN
    INSERT INTO access_changes (access, taken)
    VALUES (json_array('grant', new.person, new.scope, new.rule), 0);
END;
CREATE TRIGGER grant_taken AFTER DELETE ON grants BEGIN
    INSERT INTO access_changes (access, taken)
    VALUES (json_array('grant', old.person, old.scope, old.rule), 1);
END;

-- An account that is linked, or becomes the owner's, keeps its claim to its own records.
CREATE TRIGGER account_moved AFTER UPDATE OF person ON accounts WHEN new.person != old.person BEGIN
    INSERT INTO access_changes (access, taken)
    SELECT json_array('account', old.connector, old.instance, old.user, old.person), 1
    WHERE old.admitted_by = 'link' OR (new.admitted_by != 'link' AND new.person != 1);
    INSERT INTO access_changes (access, taken)
    VALUES (json_array('account', new.connector, new.instance, new.user, new.person), 0);
END;
CREATE TRIGGER account_removed AFTER UPDATE OF admitted_by ON accounts
WHEN (new.admitted_by = 'removed') != (old.admitted_by = 'removed') BEGIN
    INSERT INTO access_changes (access, taken)
    VALUES (json_array('entry', new.connector, new.instance, new.user), new.admitted_by = 'removed');
END;
-- A revoked key, or an erased person, whose id must leave the file too.
CREATE TRIGGER account_dropped AFTER DELETE ON accounts BEGIN
    INSERT INTO access_changes (access, taken)
    VALUES (json_array('account', old.connector, old.instance, old.user, old.person), 1),
           (json_array('entry', old.connector, old.instance, old.user), 0),
           (json_array('member', old.connector, old.instance, old.user), 0);
END;
CREATE TRIGGER role_changed AFTER UPDATE OF role ON people WHEN new.role != old.role BEGIN
    INSERT INTO access_changes (access, taken)
    SELECT json_array('member', connector, instance, user), new.role = 'guest'
    FROM accounts WHERE person = new.id;
END;

CREATE TRIGGER room_marked AFTER UPDATE OF personal ON rooms WHEN new.personal != old.personal BEGIN
    INSERT INTO access_changes (access, taken)
    VALUES (json_array('personal', new.place), NOT new.personal);
END;

CREATE TRIGGER consent_given AFTER INSERT ON training_consents BEGIN
    INSERT INTO access_changes (access, taken) VALUES (json_array('training', new.scope), 0);
END;
CREATE TRIGGER consent_taken AFTER DELETE ON training_consents BEGIN
    INSERT INTO access_changes (access, taken) VALUES (json_array('training', old.scope), 1);
END;

CREATE TRIGGER webhook_given AFTER INSERT ON webhooks BEGIN
    INSERT INTO access_changes (access, taken) VALUES (json_array('webhook', new.name, new.secret), 0);
END;
CREATE TRIGGER webhook_taken AFTER DELETE ON webhooks BEGIN
    INSERT INTO access_changes (access, taken) VALUES (json_array('webhook', old.name, old.secret), 1);
END;

CREATE TRIGGER job_grants_changed AFTER UPDATE OF options ON jobs
WHEN json_extract(new.options, '$.grants') IS NOT json_extract(old.options, '$.grants') BEGIN
    INSERT INTO access_changes (access, taken)
    SELECT json_array('job', old.id, value), 1 FROM json_each(old.options, '$.grants')
    WHERE value NOT IN (SELECT value FROM json_each(new.options, '$.grants'));
    INSERT INTO access_changes (access, taken)
    SELECT json_array('job', new.id, value), 0 FROM json_each(new.options, '$.grants');
END;

-- Of what was taken away before there was a record, this much still shows.
INSERT INTO access_changes (access, taken)
SELECT json_array('entry', connector, instance, user), 1 FROM accounts WHERE admitted_by = 'removed'
UNION ALL SELECT json_array('member', connector, instance, user), 1
FROM accounts JOIN people ON people.id = person
WHERE role = 'guest' AND admitted_by IN ('allowlist', 'approval', 'link');
