"""How long a step may take, and how it is retried."""

from datetime import timedelta

from temporalio.common import RetryPolicy

# A step is one transaction. This is also how long a killed worker delays its workflow.
STEP_TIMEOUT = timedelta(seconds=15)

UNTIL_IT_WORKS = RetryPolicy(maximum_interval=timedelta(seconds=30))
# For work that the next scheduled run would do anyway.
A_FEW_TIMES = RetryPolicy(maximum_attempts=3)
