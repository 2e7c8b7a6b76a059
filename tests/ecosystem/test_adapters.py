"""The adapters, each in its real framework."""

import asyncio

import pytest
from scripted import SUMMARY, Say, call
from work import prose

RULE = "Never touch the harbour wall."


def look(name: str) -> str:
    """Look at a rock."""
    return prose(name, 30_000 if name == "rock3" else 1500)


def pydantic_ai(server, window):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from lowtide.api.pydantic_ai import ContextCapability

    model = OpenAIChatModel("m", provider=OpenAIProvider(f"{server.url}/v1", api_key="k"))
    capabilities = [ContextCapability(window, 2048)]
    agent = Agent(model, system_prompt="You survey.", tools=[look], capabilities=capabilities)

    async def ask(prompt, history):
        return (await agent.run(prompt, message_history=history)).all_messages()

    return ask


def chat_model(server):
    from langchain_openai import ChatOpenAI

    # Its shared client is never closed, and an open connection would outlive this test's loop.
    given = {"default_headers": {"connection": "close"}, "max_retries": 0}
    return ChatOpenAI(model="m", base_url=f"{server.url}/v1", api_key="k", **given)


def langchain(server, window, *, sync=False):
    from langchain.agents import create_agent

    from lowtide.api.langchain import ContextMiddleware

    model = chat_model(server)
    middleware = [ContextMiddleware(window, 2048)]
    agent = create_agent(model, [look], system_prompt="You survey.", middleware=middleware)

    async def ask(prompt, history):
        state = {"messages": [*history, ("user", prompt)]}
        done = asyncio.to_thread(agent.invoke, state) if sync else agent.ainvoke(state)
        return (await done)["messages"]

    return ask


def langchain_sync(server, window):
    return langchain(server, window, sync=True)


def is_summary(seen):
    return "Next steps" in seen.messages[-1].text and "<checkpoint>" not in seen.messages[-1].text


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("framework", "window"),
    [(pydantic_ai, 16384), (pydantic_ai, 40000), (langchain, 40000), (langchain_sync, 16384)],
)
async def test_a_long_run_fits_and_recalls_only_its_own_history(server, framework, window):
    search = Say(calls=[call("recall", query="rock3 line 700 ")])
    rocks = [Say(calls=[call("look", name=f"rock{number}")]) for number in range(16)]
    script = iter([*rocks, "Done.", search, "Nothing.", search, "Found."])
    server.window = 16384
    server.fallback = lambda seen: SUMMARY if is_summary(seen) else next(script)
    ask = framework(server, window)

    history = await ask(RULE, [])
    await ask("I am someone else.", [])
    assert server.steps[-1].messages[-1].text.startswith("Nothing in this session")
    history = await ask("What was on the fourth rock?", history)

    last = server.steps[-1]
    assert "rock3 line 700 " in last.messages[-1].text
    assert last.messages[0].text == "You survey." and RULE in last.text and SUMMARY in last.text
    assert len(server.overflows) == (window > server.window) and not server.violations
    summaries = [seen for seen in server.steps if is_summary(seen)]
    assert 1 <= len(summaries) < 6 and summaries[-1].cached > summaries[-1].tokens / 2
    assert look("rock3")[-2000:].replace("\n", "\\n") in repr(history)
    assert "<checkpoint>" not in repr(history)


@pytest.mark.anyio
@pytest.mark.parametrize("sync", [False, True])
async def test_langchains_summary_goes_through_inner_middleware_and_is_not_streamed(server, sync):
    from langchain.agents import create_agent
    from langchain.agents.middleware import AgentMiddleware

    from lowtide.api.langchain import ContextMiddleware

    class Caching(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            return handler(request.override(model_settings={"prompt_cache_key": "marked"}))

        async def awrap_model_call(self, request, handler):
            return await self.wrap_model_call(request, handler)

    script = iter([*(Say(calls=[call("look", name=f"pool{n}")]) for n in range(9)), "Done."])
    server.fallback = lambda seen: SUMMARY if is_summary(seen) else next(script)
    model = chat_model(server)
    agent = create_agent(model, [look], middleware=[ContextMiddleware(16384, 2048), Caching()])
    state = {"messages": [("user", RULE)]}
    if sync:
        streamed = await asyncio.to_thread(list, agent.stream(state, stream_mode="messages"))
    else:
        streamed = [each async for each in agent.astream(state, stream_mode="messages")]
    said = "".join(message.text for message, _ in streamed if message.type != "tool")
    assert said == "Done." and SUMMARY in server.steps[-1].text
    assert {seen.body.get("prompt_cache_key") for seen in server.requests} == {"marked"}
