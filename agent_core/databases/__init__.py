"""Read-only queries on the owner's PostgreSQL databases."""
