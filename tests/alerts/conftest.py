import pytest

import nidsmon
from tests.factories import in_time_order, write_capture


@pytest.fixture
def capture(tmp_path):
    return lambda *scenes: write_capture(tmp_path / "scene.pcap", in_time_order(*scenes), snap_length=300)


@pytest.fixture
def alerts_of(capture, generic):
    """The alerts on some scenes, with their final totals."""

    def replay(*scenes, **options):
        monitor = nidsmon.replay(capture(*scenes), **{"model": generic, **options})
        return sorted((alert for batch in monitor.findings() for alert in batch.closed), key=lambda alert: alert.time)

    return replay
