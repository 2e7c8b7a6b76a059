"""Keeping another agent's cache warm through a pause."""

import pytest
from gateway.kit import AGENTS, RULE, Chat, looks, until

from lowtide.core.events import Attempt

TTL = 0.5


@pytest.fixture
def paused(server, lowtide, start):
    """Brings an agent to a pause, in a tool call or after its turn, with a cache worth keeping."""
    lowtide.configure(window=100_000, cacheTtlSeconds=TTL)

    def pause(agent, last):
        server.script(*looks(3, 2000), last)
        agent.history.append(agent.user(RULE))
        for _ in range(4):
            agent.step()

    return pause


@pytest.mark.parametrize("kind", AGENTS)
def test_the_cache_is_renewed_while_a_tool_runs(server, start, paused, kind):
    paused(kind((gateway := start()).url), *looks(1))
    until(lambda: gateway.events(Attempt))
    renewal, logged = server.renewals[0], gateway.events(Attempt)[0]
    assert renewal.cached == renewal.tokens and renewal.max_tokens <= 16 and not server.violations
    assert logged.purpose == "keep-warm" and logged.cost and not logged.error


def test_none_is_renewed_for_a_client_that_may_be_gone_or_has_a_subscription(server, start, paused):
    wrapped = start(cwd="/shore")
    paused(Chat(start().url, headers={"x-session-id": "one turn"}), "Done.")
    paused(Chat(wrapped.url, headers={"chatgpt-account-id": "a"}), *looks(1))
    paused(Chat(wrapped.url, headers={"thread-id": "t", "x-openai-subagent": "s"}), "Done.")
    paused(Chat(wrapped.url, headers={"x-session-id": "wrapped"}), "Done.")
    until(lambda: len(server.renewals) > 1)
    assert {seen.headers["x-session-id"] for seen in server.renewals} == {"wrapped"}
