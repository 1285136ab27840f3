"""One statement in a read-only transaction that is never committed. Run in a child."""

import asyncio
import contextlib

import asyncpg

from agent_core.documents.rows import ROWS, as_csv
from config.errors import KeryxError, SetupError

SECONDS = 30
# A read-only transaction still lets these roles run programs, touch files and end sessions.
_TOO_MIGHTY = """
    SELECT EXISTS (
        SELECT FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER') AND (
            rolsuper OR rolreplication OR rolname IN ('pg_execute_server_program',
                'pg_read_server_files', 'pg_write_server_files', 'pg_signal_backend')))"""
_TABLES = """
    SELECT c.oid::regclass::text AS "table",
        string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
            AS columns
    FROM pg_class AS c JOIN pg_attribute ON attrelid = c.oid
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND attnum > 0 AND NOT attisdropped
        AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
        AND NOT relispartition AND has_column_privilege(c.oid, attnum, 'SELECT')
    GROUP BY 1 ORDER BY 1"""


def query(url: str, sql: str) -> str:
    try:
        return asyncio.run(_query(url, sql.strip() or _TABLES))
    except asyncpg.ReadOnlySQLTransactionError as error:
        raise KeryxError(f"The database refused: {error}.", fix="Only reading works.") from None
    except asyncpg.QueryCanceledError:
        raise KeryxError(f"The query was stopped after {SECONDS} s.", fix="Narrow it.") from None
    except (asyncpg.PostgresError, asyncpg.InterfaceError, OSError) as error:
        raise KeryxError(f"The query failed: {error}") from None


async def _query(url: str, sql: str) -> str:
    try:
        connection = await asyncpg.connect(url, timeout=10, statement_cache_size=0)
    except ValueError:  # Its text may hold a part of the password.
        raise SetupError(
            "The database's address is not valid.",
            fix="Write postgresql://user:password@host/name, with signs in the password %-encoded.",
        ) from None
    except (asyncpg.PostgresError, OSError) as error:
        raise KeryxError(f"Cannot connect: {str(error) or 'no answer'}.") from None
    try:
        await connection.transaction(readonly=True).start()
        await connection.execute(f"SET LOCAL statement_timeout = '{SECONDS}s'")
        # After this first query, PostgreSQL also refuses to make the transaction writable.
        if await connection.fetchval(_TOO_MIGHTY):
            raise SetupError(
                "This database user has powers that a read-only transaction does not limit.",
                fix="Use one that can only read: CREATE ROLE keryx LOGIN PASSWORD '…' "
                "IN ROLE pg_read_all_data.",
            )
        statement = await connection.prepare(sql)
        heading = [column.name for column in statement.get_attributes()]
        with contextlib.suppress(asyncpg.PostgresError):  # Such as SHOW, which is text already.
            async with connection.transaction():
                statement = await connection.prepare(_as_text(sql, len(heading)))
        return as_csv(heading, await (await statement.cursor()).fetch(ROWS + 1))
    finally:
        await connection.close()


def _as_text(sql: str, width: int) -> str:
    """The database writes the values. Python has no 24:00, and takes a month for 30 days."""
    names = [f"c{number}" for number in range(width)]
    texts = ", ".join(f"{name}::text" for name in names)
    return f"SELECT {texts} FROM ({sql.rstrip(';')}\n) AS result({', '.join(names)})"
