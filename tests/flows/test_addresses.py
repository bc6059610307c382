import ipaddress
from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nidsmon.flows.addresses import address_column
from nidsmon.flows.decode import Decoder
from nidsmon.flows.flow import FLOW
from nidsmon.flows.packets import SRC
from tests.factories import batch, udp


def written(addresses):
    return address_column(
        Decoder().decode(batch([udp(0, src=str(each), dst=str(each)) for each in addresses])), SRC
    ).to_pylist()


@given(st.lists(st.ip_addresses().filter(lambda address: not getattr(address, "ipv4_mapped", None)), max_size=50))
def test_text_is_pythons(addresses):
    assert written(addresses) == [str(address) for address in addresses]


def test_every_pattern_of_zeros_is_shortened_as_python_does():
    addresses = [ipaddress.ip_address(":".join(groups)) for groups in product(["0", "a0"], repeat=8)]
    assert written(addresses) == [str(address) for address in addresses]


def test_no_flows():
    assert address_column(np.zeros(0, FLOW), SRC).to_pylist() == []
