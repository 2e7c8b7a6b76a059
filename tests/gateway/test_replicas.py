"""Gateways that share a store: a real PostgreSQL server, or the home's sessions."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from gateway.cluster import Cluster, programs
from gateway.kit import HTTP, RECALL, RULE, Chat, Messages, breaks, looks, metric, until
from scripted import SUMMARY, Hold, Say, call

from lowtide.core.errors import StorageError
from lowtide.gateway import driver
from lowtide.gateway.stores import ready, store_at
from lowtide.gateway.stores.postgres import MIGRATIONS


@pytest.fixture(scope="module")
def cluster():
    if programs() is None:
        pytest.skip("needs a PostgreSQL server's programs (initdb)")
    with Cluster() as running:
        yield running


@pytest.fixture
def database(cluster):
    return cluster.database()


@pytest.fixture(params=["postgres", "embedded"])
def store(request):
    return request.getfixturevalue("database") if request.param == "postgres" else None


def test_alternating_replicas_pay_one_summary_a_fold(server, start, store):
    replicas = [start(store=store), start(store=store)]
    agent = Messages(*(each.url for each in replicas))
    server.script(*looks(24, 1000, reasoning="Hm."), "Done.")
    server.script(Say(calls=[call(RECALL, query="rock0 line 7 ")]), "Found.")
    agent.turn(RULE)
    agent.turn("What was on the first rock?")
    folds = sum(each.metric("folds") for each in replicas)
    assert 1 < folds == breaks(server) and len(server.summaries) - folds in (0, 1)
    assert "rock0 line 7 " in server.steps[-1].messages[-1].text and not server.violations
    assert not [notice for each in replicas for notice in each.notices]


def test_a_request_that_cannot_fit_waits_for_the_other_replicas_summary(server, start, store):
    first, second = start(store=store), start(store=store)
    agent, server.summary = Chat(first.url), (held := Hold(SUMMARY))
    server.script(*looks(60, 600))
    agent.history.append(agent.user(RULE))
    while not server.summaries:
        agent.step()
    agent.urls = [second.url]
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(lambda: [agent.step() for _ in range(8)])
        seen = [-1]
        until(lambda: time.sleep(0.15) or seen.append(len(server.steps)) or seen[-1] == seen[-2])
        assert not working.done()
        held.release()
        working.result()
    assert len(server.summaries) == 1 and SUMMARY in server.steps[-1].text


def test_killing_a_replica_or_the_database_breaks_no_prefix(
    server, lowtide, start, cluster, database
):
    doomed = lowtide.start("gateway", "--upstream", server.url, "--store", database)
    survivor = start(store=database)
    agent = Chat(url := doomed.stdout.readline().strip(), survivor.url)
    server.script(*looks(60, 1000))
    agent.history.append(agent.user(RULE))
    while SUMMARY not in "".join(seen.text for seen in server.steps[-1:]):
        agent.step()
    assert metric(url, "requests", "unchanged") > 2
    doomed.kill()
    agent.urls = [survivor.url]
    agent.step()
    before = server.steps[-1]
    assert breaks(server) == 1

    cluster.crash()
    server.window = 100_000
    agent.step()
    assert server.steps[-1].size == len(agent.sent[-1]) and survivor.metric("failed_open", "store")
    assert HTTP.get(f"{survivor.url}/healthz").json() == {"status": "degraded", "store": "down"}
    cluster.start()
    agent.step()
    assert server.steps[-1].messages[: len(before.messages)] == before.messages
    assert len(server.summaries) == 1 and not server.violations

    name = cluster.sql(database, "SELECT DISTINCT conversation FROM lowtide_log").strip()
    query = f"SELECT lines FROM lowtide_log WHERE conversation = '{name}' ORDER BY stop"
    (path := lowtide.folder / "log.jsonl").write_text(cluster.sql(database, query))
    steps = json.loads(lowtide("stats", path, "--json").stdout)["totals"]["steps"]
    assert steps == len(server.steps)


def test_a_summary_whose_replica_died_is_taken_over(server, start, monkeypatch):
    monkeypatch.setattr(driver, "_LEASE", 0.2)  # no heartbeat comes in time to renew it
    first, second = start(), start()
    agent, server.summary = Chat(first.url), [Hold(SUMMARY), SUMMARY]
    server.script(*looks(60, 600))
    agent.history.append(agent.user(RULE))
    while not server.summaries:
        agent.step()
    agent.urls = [second.url]
    while SUMMARY not in server.steps[-1].text:
        agent.step()
    assert len(server.summaries) == 2 and not server.overflows


def test_retention_deletes_only_what_is_idle(server, lowtide, start, store):
    gateway = start(store=store)
    old, new = (Chat(gateway.url, headers={"x-session-id": name}) for name in ("old", "new"))
    new.turn("I began first.")
    old.turn("Forget me.")
    time.sleep(0.02)  # a file's time is that coarse
    moment = time.time()
    time.sleep(0.02)
    new.turn("I am still here.")

    async def expire():
        logs = store_at(store, lowtide.home)
        counts = [await logs.expire(moment), await logs.expire(moment)]
        await logs.aclose()
        return counts

    assert asyncio.run(expire()) == [1, 0]
    old.turn("I am back.")
    assert "Forget me." in server.steps[-1].text and not gateway.notices


@pytest.mark.anyio
async def test_each_older_schema_is_migrated_with_its_logs_and_a_newer_is_refused(
    cluster, tmp_path
):
    for version in range(len(MIGRATIONS)):
        url = cluster.database()
        if version:
            cluster.sql(url, ";".join(MIGRATIONS[:version]))
            cluster.sql(url, f"CREATE TABLE lowtide_schema AS SELECT {version} AS version")
            cluster.sql(url, "INSERT INTO lowtide_log VALUES ('c', 4, E'潮\\n')")
        stores = await asyncio.gather(*(ready(store_at(url, tmp_path)) for _ in range(3)))
        async with stores[0].locked("c") as log:
            assert await log.read(0) == ("潮\n".encode() if version else b"")
        await asyncio.gather(*(each.aclose() for each in stores))
        assert cluster.sql(url, "SELECT max(version) FROM lowtide_schema") == f"{len(MIGRATIONS)}\n"
    cluster.sql(url, "INSERT INTO lowtide_schema VALUES (99)")
    with pytest.raises(StorageError, match="Upgrade lowtide"):
        await ready(store_at(url, tmp_path))
