import time

import pytest

import nidsmon
from nidsmon.review.session import Session
from tests.factories import in_time_order, write_capture


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def session_of(generic, tmp_path):
    """A session on some scenes, or on a capture. By default it has run to its end."""
    sessions = []

    def start(*scenes, capture=None, finished=True, prepare=None, **options):
        capture = capture or write_capture(tmp_path / "scene.pcap", in_time_order(*scenes))
        sessions.append(session := Session(nidsmon.replay(capture, model=generic, **options)))
        if prepare:
            prepare(session)
        session.start()
        wait_until(lambda: session.is_finished or session.error or not finished)
        assert not session.error
        return session

    yield start
    for session in sessions:
        session.close()
