"""All that steers Keryx later, to compare before and after."""

import contextlib
import sqlite3

_FILES = ("config.toml", ".env", "SOUL.md", "active_profile", "personalities/*", "scripts/*")
_QUERIES = {
    "grants": "SELECT person, scope, rule FROM grants",
    "people": "SELECT * FROM people",
    # The owner's first mail adds the account that the settings name.
    "accounts": "SELECT id, person FROM accounts WHERE connector != 'email'",
    "notes": "SELECT * FROM note_revisions",
    "skills": "SELECT * FROM skill_revisions",
    "jobs": "SELECT id, name, prompt, schedule, options FROM jobs",
    "webhooks": "SELECT * FROM webhooks",
}


def rules_of(home):
    files = (path for pattern in _FILES for path in home.root.glob(pattern))
    rules = {str(path.relative_to(home.root)): path.read_bytes() for path in files}
    rules["profiles"] = list(home.profiles)
    if home.database.exists():
        with contextlib.closing(sqlite3.connect(f"file:{home.database}?mode=ro", uri=True)) as db:
            rules |= {name: db.execute(query).fetchall() for name, query in _QUERIES.items()}
    return rules
