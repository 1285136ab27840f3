-- Files that outside text wrote, known by their content.
CREATE TABLE marks (
    digest  BLOB NOT NULL,
    path    BLOB NOT NULL,     -- where it was written, as the system's bytes
    size    INTEGER NOT NULL,
    since   INTEGER NOT NULL,  -- a file that last changed before this, in ns, is not a copy of it
    number  INTEGER NOT NULL,  -- when it was marked, in ns
    scope   TEXT NOT NULL,
    source  TEXT NOT NULL,
    command TEXT NOT NULL,     -- the digest of the command that wrote it, if one did
    trusted INTEGER NOT NULL,
    PRIMARY KEY (path, digest)
) WITHOUT ROWID;
CREATE INDEX marks_by_size ON marks (size);
CREATE INDEX marks_by_since ON marks (since);
CREATE INDEX marks_by_number ON marks (number);

-- Where the conversation last went while it was clean. Confined commands may write there.
ALTER TABLE working_directories ADD COLUMN folder TEXT NOT NULL DEFAULT '';
