import pytest
from scripted import Server

from lowtide.models import PROVIDERS, provider


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(provider, "FIRST_BACKOFF", 0.001)


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture(params=list(PROVIDERS))
def dialect(request):
    return request.param
