"""`recall` as a weak model calls it."""

import pytest
from scripted import Say, call

from lowtide.core.events import Result


@pytest.mark.anyio
async def test_search_in_the_wrong_event_goes_on_in_the_others(lowtide, server):
    server.script("Noted.", Say(calls=[call("recall", query="gate code", id=1)]))
    async with lowtide.agent() as agent:
        await agent.submit("The gate code is 5555.")
        await agent.submit("What was it?")
    (result,) = lowtide.events(Result)
    assert result.text.startswith("Found outside id=1:") and "5555" in result.text
