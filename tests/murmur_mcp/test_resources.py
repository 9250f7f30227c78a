import pytest


@pytest.mark.settings(max_open_agents_per_tenant=1001)
async def test_inboxes_are_listed_a_thousand_to_a_page(agent):
    await agent.join(*(f"a{number:04}" for number in range(1001)))
    first = (await agent.post("resources/list")).json()["result"]
    second = (await agent.post("resources/list", {"cursor": first["nextCursor"]})).json()["result"]
    assert len(first["resources"]) == 1000
    assert [each["uri"] for each in second["resources"]] == ["murmur://inbox/a1000"]
    assert "nextCursor" not in second
