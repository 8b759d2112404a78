"""The rate limit on outbound MAVLink messages."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pavescout.ingest.telemetry.outbound import RateLimitedQueue


@given(st.lists(st.tuples(st.integers(20, 66), st.integers(0, 9)), max_size=60))
def test_outbound_rate_limit_holds_for_any_burst(messages):
    queue, sent_messages = RateLimitedQueue(), []
    for step in range(200):
        for size, priority in messages[step * 7 : step * 7 + 7]:
            queue.push_message(size, size, priority)
        while size := queue.pop_message(step / 20):
            sent_messages.append((step / 20, size))
    times, sizes = np.reshape(sent_messages, (-1, 2)).T
    assert all(sizes[(times >= time_s) & (times <= time_s + 1)].sum() < 200 for time_s in times)
    assert len(sent_messages) >= min(len(messages), 16)
