from contextlib import ExitStack

import pytest

from murmur.errors import Unavailable
from murmur.tools.pages import Loan, PageMemory, fitting


def test_pages_shrink_as_a_tenants_half_runs_out_and_others_keep_theirs():
    memory = PageMemory(200)
    with ExitStack() as requests:

        def page_of(tenant):
            requests.enter_context(Loan(memory, tenant))
            return fitting([30, 30], 10, lambda size: size)

        assert [page_of("ours"), page_of("ours")] == [[30, 30], [30]]
        with pytest.raises(Unavailable):
            page_of("ours")
        assert page_of("theirs") == [30, 30]
    assert memory.lent == 0
