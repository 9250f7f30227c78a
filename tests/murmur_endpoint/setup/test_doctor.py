import json

import pytest

from murmur_embedded.ports import free_ports
from tests.support.standins import StandIn


async def failures(machine, host, **variables):
    finished = await machine.run("murmur", "doctor", "--json", **variables)
    findings = json.loads(finished.stdout)[host]
    failed = {each["check"]: each["detail"] for each in findings if not each["ok"]}
    assert finished.returncode == bool(failed)
    return failed


async def test_local_mode_from_unconfigured_to_healthy(machine):
    (machine.home / ".codex").mkdir()
    assert "murmur setup --user --codex" in (await failures(machine, "codex"))["configured"]
    await machine.run("murmur", "setup", "--user", "--local")
    (detail,) = (await failures(machine, "codex")).values()
    assert "approve the hooks" in detail

    await StandIn(machine, "codex").begin()
    healthy = await machine.run("murmur", "doctor")
    assert (healthy.returncode, "FAIL" in healthy.stdout) == (0, False)
    notes = machine.write("notes.txt", "not a database" * 100)
    broken = await failures(machine, "codex", MURMUR_DB_PATH=str(notes))
    assert "notes.txt" in broken["connected"]


@pytest.mark.servers
async def test_hosted_mode_names_each_fault(machine, replica, tenant, database):
    await machine.run("murmur", "setup", "--user", "--claude", "--url", replica.origin)
    await StandIn(machine, "claude").fire("SessionStart")
    assert set(await failures(machine, "claude")) == {"token present", "hook has run"}

    machine.environment["MURMUR_API_TOKEN"] = tenant.worker.secret
    await StandIn(machine, "claude").begin()
    assert await failures(machine, "claude") == {}
    await database.revoke(tenant.worker)
    assert "revoked" in (await failures(machine, "claude"))["credential accepted"]

    await machine.run("murmur", "setup", "--user", "--url", f"http://127.0.0.1:{free_ports(1)[0]}")
    assert set(await failures(machine, "claude")) == {"endpoint reachable", "hook has run"}
