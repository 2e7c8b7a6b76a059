"""Where the conversations' logs are kept: in the home, or in PostgreSQL."""

from pathlib import Path

from lowtide.config.extras import require_extra
from lowtide.core.errors import StorageError, UsageError
from lowtide.gateway.stores.base import Store
from lowtide.gateway.stores.files import Files


def store_at(url: str | None, home: Path) -> Store:
    if url is None:
        return Files(home)
    if not url.startswith(("postgresql://", "postgres://")):
        raise UsageError(
            "The store must be a postgresql:// URL. Leave it out for the embedded one."
        )
    require_extra("postgres", "A PostgreSQL store")
    from lowtide.gateway.stores.postgres import Postgres

    return Postgres(url)


async def ready(store: Store) -> Store:
    """A gateway that starts without its store would pass everything through, unnoticed."""
    try:
        await store.check()
    except (StorageError, OSError) as error:
        cause = str(error).rstrip(".")
        raise StorageError(f"Cannot use the store. {cause}. Check --store and the home.") from None
    return store
