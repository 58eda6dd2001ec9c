import time


def eventually(condition, seconds=60, pause=time.sleep):
    """The condition's value, once it has one."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        pause(0.05)
    return value
