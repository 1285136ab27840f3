-- What each call counts towards. A subagent's calls carry the turn and the job that started it.
ALTER TABLE usage ADD COLUMN turn TEXT;
ALTER TABLE usage ADD COLUMN job INTEGER;
CREATE INDEX usage_by_turn ON usage (turn) WHERE turn IS NOT NULL;

-- What /budget has set in place of a setting, for one day.
CREATE TABLE budget_changes (
    kind    TEXT NOT NULL,     -- day, turn, job or member
    subject INTEGER NOT NULL,  -- the job or the person; 0 for all of them
    unit    TEXT NOT NULL,     -- dollars or tokens
    day     TEXT NOT NULL,
    amount  REAL NOT NULL,
    PRIMARY KEY (kind, subject, unit)
) WITHOUT ROWID;
