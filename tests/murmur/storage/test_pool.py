import asyncio
import random

import asyncpg
import pytest

from murmur.storage.pool import Pool


@pytest.fixture
async def pool_of(database):
    pools = []

    def pool_of(size, wait_seconds=30):
        pools.append(Pool(lambda: asyncpg.connect(database.url()), size, wait_seconds))
        return pools[-1]

    yield pool_of
    for pool in pools:
        pool.close()


async def test_waiters_are_served_in_order_or_turned_away(pool_of):
    pool = pool_of(1, wait_seconds=2)
    held = await pool.acquire("ours")
    first, second, third = (asyncio.create_task(pool.acquire("ours")) for _ in range(3))
    await asyncio.sleep(0)
    pool.release(held)
    # Cancelled with the seat already in its hand.
    first.cancel()
    assert await second is held
    with pytest.raises(TimeoutError):
        await third


async def test_lanes_take_turns(pool_of):
    pool, served = pool_of(1), []

    async def borrow(lane):
        connection = await pool.acquire(lane)
        served.append(lane)
        pool.release(connection)

    await asyncio.gather(*map(borrow, ["first", *["flood"] * 50, "quiet"]))
    assert served[:3] == ["first", "flood", "quiet"]


async def test_an_open_transaction_never_reaches_the_next_user(pool_of):
    pool = pool_of(1)
    careless = await pool.acquire("ours")
    await careless.execute("BEGIN")
    pool.release(careless)
    assert not (await pool.acquire("ours")).is_in_transaction()


async def test_no_seat_is_lost_or_shared_whatever_is_cancelled(pool_of):
    pool, chance, in_use = pool_of(3), random.Random(7), set()

    async def borrow():
        connection = await pool.acquire("ours")
        assert connection not in in_use and len(in_use) < 3
        in_use.add(connection)
        try:
            await asyncio.sleep(chance.random() / 500)
            if chance.random() < 0.05:
                connection.terminate()
        finally:
            in_use.remove(connection)
            pool.release(connection)

    tasks = [asyncio.create_task(borrow()) for _ in range(200)]
    for task in chance.sample(tasks, 80):
        await asyncio.sleep(chance.random() / 500)
        task.cancel()
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    assert {type(each) for each in outcomes} == {type(None), asyncio.CancelledError}
    assert len({await pool.acquire("ours") for _ in range(3)}) == 3
