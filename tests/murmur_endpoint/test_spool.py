import json
import socket
import sqlite3
import stat
from contextlib import closing

import pytest

from murmur.clock import DAY, iso, system_clock
from murmur.errors import Unavailable
from murmur.local.opening import EVERYONE, open_local
from murmur.settings import Settings
from murmur.whispers.models import PostSignal
from murmur_api.server import serving
from murmur_endpoint.clients import Client, Refused
from murmur_endpoint.destination import Destination
from murmur_endpoint.machine_tools import MachineTools
from murmur_endpoint.spool import Spool
from tests.support.machines import POSIX_ONLY
from tests.support.teams import Team
from tests.support.waiting import eventually


async def away(tool, arguments):
    raise Refused(Unavailable.code, "Away.")


def client_of(team):
    return Client(lambda tool, given: team.service.registry.answer(team.new_call(), tool, given))


async def stored(team):
    return [each["content"] for each in (await team.list_signals(limit=200))["signals"]][::-1]


@pytest.fixture
def spool(machine):
    return Spool(Destination(machine.store), machine.around())


@POSIX_ONLY
@pytest.mark.servers
@pytest.mark.settings(signal_interval_seconds=1)
async def test_signals_posted_offline_arrive_in_order_with_their_time(
    murmur, machine, agent, tenant, settings
):
    await agent.join("ada")
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        machine.environment |= {
            "MURMUR_MCP_URL": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp",
            "MURMUR_API_TOKEN": tenant.worker.secret,
            "MURMUR_AGENT_ID": "ada",
            "MURMUR_DAEMON": "on",
        }
        for content in ("one", "two", "three"):
            assert (await murmur.json("signal", content))["spooled"]
        assert (await murmur.refusal("signal", "x" * 501))["code"] == "content_too_large"
        assert (await murmur.json("signal", "status"))["spool_depth"] == 3
        (file,) = machine.cache.glob("spool/*.json")
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert tenant.worker.secret not in file.read_text()
        times = [entry["written_at"] for entry in json.loads(file.read_text())["entries"]]

        listener.listen()
        async with serving(settings, listener):
            await eventually(lambda: not file.exists())
            signals = (await murmur.json("signal", "list"))["signals"]
            refusal = await murmur.refusal("signal", "x", "--agent-id", "nobody")
    assert [(s["content"], s["created_at"]) for s in signals] == list(
        zip(("one", "two", "three"), map(iso, times), strict=True)
    )
    assert (refusal["code"], file.exists()) == ("unknown_agent", False)


async def test_the_newest_hundred_are_kept_and_dead_ones_dropped(spool, machine, monkeypatch):
    async def post(agent_id, content):
        await spool.post(Client(away), PostSignal(agent_id=agent_id, content=content), None)

    for number in range(101):
        await post("ada", str(number))
    await post("unknown", "refused")
    async with open_local(
        machine.store, Settings(signal_interval_seconds=0), sweeps=False
    ) as service:
        team = Team(service, EVERYONE)
        await team.join("ada")
        await spool.flush(client_of(team))
        assert (await stored(team), len(spool)) == ([str(n) for n in range(2, 101)], 0)
        await post("ada", "expired")
        monkeypatch.setattr("murmur_endpoint.spool.system_clock", lambda: system_clock() + DAY)
        await spool.flush(client_of(team))
        assert len(await stored(team)) == 99


async def test_a_new_signal_waits_behind_its_authors_spooled_ones(spool, neighbour):
    await neighbour.join("ada", "bob")
    for content in ("one", "two"):
        await spool.post(Client(away), PostSignal(agent_id="ada", content=content), None)
    posts = [PostSignal(agent_id="ada", content="three"), PostSignal(agent_id="bob", content="own")]
    assert [(await spool.post(client_of(neighbour), p, None)).spooled for p in posts] == [
        True,
        False,
    ]
    assert (await stored(neighbour), len(spool)) == (["one", "own"], 2)


async def test_the_local_server_spools_while_its_store_is_locked(
    machine, neighbour, spool, monkeypatch
):
    monkeypatch.setattr("murmur.storage.sqlite.LOCK_WAIT_SECONDS", 0)
    await neighbour.join("ada")
    tools = MachineTools(spool.destination, machine.around(), machine.home).registry()
    signal = {"agent_id": "ada", "content": "x"}
    with closing(sqlite3.connect(machine.store)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert (await tools.run(neighbour.new_call(), "post_signal", signal)).spooled
    await spool.flush(client_of(neighbour))
    assert await stored(neighbour) == ["x"]
    assert (await tools.answer(neighbour.new_call(), "post_signal", signal)).code == "rate_limited"


async def test_a_persons_spooled_signal_stays_in_its_repository(murmur, machine, neighbour, spool):
    await neighbour.join("ada")
    for content in ("goes", "waits"):
        await spool.post(Client(away), PostSignal(agent_id="human:root", content=content), None)
    assert (await murmur.json("signal", "last", "--agent-id", "me"))["spooled"]
    await murmur("inbox", "me", cwd=machine.home)
    await murmur("signal", "status", "--agent-id", "me", MURMUR_SIGNAL_INTERVAL_SECONDS="0")
    assert [w["content"] for w in (await neighbour.get_whispers(agent_id="ada"))["whispers"]] == [
        "last"
    ]


@pytest.mark.servers
@pytest.mark.settings(rate_limit_per_minute=1)
async def test_a_gates_refusal_is_not_spooled(murmur, machine, replica, agent, tenant):
    await agent.join("ada")
    words = ("signal", "x", "--agent-id", "ada", "--url", f"{replica.origin}/mcp")
    for token, code in ((tenant.worker.secret, "rate_limited"), ("wrong", "unauthenticated")):
        assert (await murmur.refusal(*words, MURMUR_API_TOKEN=token))["code"] == code
    assert list(machine.cache.glob("spool/*.json")) == []
