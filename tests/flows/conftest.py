import pytest

import nidsmon
from tests.factories import write_capture


@pytest.fixture
def extract(tmp_path):
    return lambda packets, **options: nidsmon.extract(write_capture(tmp_path / "traffic.pcap", packets, **options))


@pytest.fixture
def only_flow(extract):
    def only_flow(packets, **options):
        (flow,) = extract(packets, **options).itertuples()
        return flow

    return only_flow
