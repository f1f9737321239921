import time


def poll_until(poll, condition, seconds=120):
    deadline = time.monotonic() + seconds
    poll()
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
        poll()
