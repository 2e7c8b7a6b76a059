"""The store that replicas share. A row is the lines that one request added to a log."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import asyncpg

from lowtide.core.errors import StorageError, UsageError
from lowtide.gateway.stores.base import Log, tries

# Only ever add to these. Each runs once, in the transaction that records its number.
MIGRATIONS = (
    """CREATE TABLE lowtide_log (
        conversation text NOT NULL,
        stop bigint NOT NULL,  -- the log's length in bytes, with these lines
        lines text NOT NULL,
        written timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (conversation, stop)
    )""",
    "CREATE INDEX lowtide_log_written ON lowtide_log (written)",
)
_CONNECTIONS = 20
_CONNECTING, _STATEMENT = 3.0, 10.0  # seconds
_SESSION = {
    "application_name": "lowtide",
    # A replica that vanishes without closing its connection gives up its locks.
    "tcp_keepalives_idle": "15",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
}
_TRY_LOCK = "SELECT pg_try_advisory_xact_lock(hashtextextended($1, 0))"
_READ = """SELECT stop, CASE WHEN stop > $2 THEN lines ELSE '' END FROM lowtide_log
    WHERE conversation = $1 AND stop >= $2 ORDER BY stop"""
_APPEND = "INSERT INTO lowtide_log (conversation, stop, lines) VALUES ($1, $2, $3)"
_IDLE = """SELECT DISTINCT conversation FROM lowtide_log old WHERE written < to_timestamp($1)
    AND NOT EXISTS (SELECT FROM lowtide_log
        WHERE conversation = old.conversation AND written >= to_timestamp($1))"""
_DELETE = """DELETE FROM lowtide_log WHERE conversation = $1 AND NOT EXISTS
    (SELECT FROM lowtide_log WHERE conversation = $1 AND written >= to_timestamp($2))"""
_FAULTS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)


class Postgres:
    """A connection is made when one is needed, so a restarted server is used again at once."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._idle: list[Any] = []
        self._places = asyncio.Semaphore(_CONNECTIONS)
        self._migrated = False

    @asynccontextmanager
    async def locked(self, name: str) -> AsyncIterator[Log]:
        async for _ in tries():
            async with self._transaction() as connection:
                if await connection.fetchval(_TRY_LOCK, name):
                    yield _Rows(connection, name)
                    return

    async def check(self) -> None:
        async with self._transaction():
            pass

    async def expire(self, before: float) -> int:
        async with self._transaction() as connection:
            idle = await connection.fetch(_IDLE, before, timeout=600)
        deleted = 0
        for (name,) in idle:
            async with self._transaction() as connection:
                if await connection.fetchval(_TRY_LOCK, name):
                    await connection.execute(_DELETE, name, before)
                    deleted += 1
        return deleted

    async def aclose(self) -> None:
        while self._idle:
            self._idle.pop().terminate()

    @asynccontextmanager
    async def _transaction(self) -> AsyncIterator[Any]:
        """On any failure the connection is closed, which rolls back and frees the lock."""
        async with self._places:
            connection = None
            try:
                connection = await self._begin()
                if not self._migrated:
                    await _migrate(connection)
                    self._migrated = True
                yield connection
                await connection.execute("COMMIT")
            except BaseException as error:
                if connection:
                    connection.terminate()
                if isinstance(error, _FAULTS):
                    cause = str(error) or "it did not answer in time"
                    raise StorageError(f"PostgreSQL failed: {cause}") from error
                raise
            self._idle.append(connection)

    async def _begin(self) -> Any:
        while self._idle:
            connection = self._idle.pop()
            try:
                await connection.execute("BEGIN", timeout=_CONNECTING)
                return connection
            except _FAULTS:  # the server has restarted since, which ends the others too
                connection.terminate()
                await self.aclose()
        try:
            connection = await asyncpg.connect(
                self._url, timeout=_CONNECTING, command_timeout=_STATEMENT, server_settings=_SESSION
            )
        except _FAULTS:
            raise
        except (ValueError, OverflowError):  # its text may quote the password
            raise UsageError(
                "The store's URL is malformed. Write it like postgresql://USER:PASSWORD@HOST:5432/"
                "DATABASE, and percent-encode the password."
            ) from None
        await connection.execute("BEGIN")
        return connection


async def _migrate(connection: Any) -> None:
    """Commits, and begins again. Replicas that start together take turns."""
    await connection.execute("SELECT pg_advisory_xact_lock(hashtextextended('lowtide', 0))")
    await connection.execute("CREATE TABLE IF NOT EXISTS lowtide_schema (version int PRIMARY KEY)")
    version = await connection.fetchval("SELECT coalesce(max(version), 0) FROM lowtide_schema")
    if version > len(MIGRATIONS):
        raise StorageError(
            f"The store has schema {version}, and this lowtide knows up to {len(MIGRATIONS)}. "
            "Upgrade lowtide."
        )
    for number, migration in enumerate(MIGRATIONS[version:], version + 1):
        await connection.execute(migration, timeout=600)
        await connection.execute("INSERT INTO lowtide_schema VALUES ($1)", number)
    await connection.execute("COMMIT; BEGIN")


class _Rows:
    def __init__(self, connection: Any, name: str) -> None:
        self._connection, self._name = connection, name

    async def read(self, start: int) -> bytes | None:
        rows = await self._connection.fetch(_READ, self._name, start)
        if start and not (rows and rows[0][0] == start):
            return None
        return "".join(lines for _, lines in rows).encode()

    async def append(self, lines: bytes, at: int) -> None:
        await self._connection.execute(_APPEND, self._name, at + len(lines), lines.decode())
