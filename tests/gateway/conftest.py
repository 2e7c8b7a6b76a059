import pytest
from gateway.kit import Running


@pytest.fixture
def start(lowtide, server):
    """Starts a gateway in front of the scripted server, whose window is small."""
    lowtide.configure(window=16384, cacheTtlSeconds=None)
    started = []

    def start(**options):
        started.append(Running(lowtide.home, server.url, **options))
        return started[-1]

    yield start
    for each in started:
        each.stop()


@pytest.fixture
def gateway(start):
    return start()
