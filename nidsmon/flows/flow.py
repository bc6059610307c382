"""A flow: one row of the table, and, copied out, one event."""

from enum import IntEnum

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import record_type
from nidsmon.compiled.links import LINK_FIELDS
from nidsmon.flows.packets import ENDPOINT_FIELDS

SETTLE_DELAY = 5 * SECOND
REPORT_INTERVAL = 30 * SECOND


class Event(IntEnum):
    """Why a flow was copied out. Each gives SETTLED first and ENDED last, both exactly once."""

    SETTLED = 0  # SETTLE_DELAY has passed since its start. These come in order of start.
    CHANGED = 1  # Its state changed after it settled.
    OPEN = 2  # It is still going, and has carried packets since its last report.
    ENDED = 3
    PACKET = 4  # It took a packet. Only for schemas that have a record for each.


class Ending(IntEnum):
    NOT_YET = 0
    NATURAL = 1  # It closed or timed out.
    CUT_OFF = 2  # The capture ended or the table was full, which says nothing about the connection.


class State(IntEnum):
    """Zeek's `conn_state`."""

    OTH = 0
    S0 = 1
    S1 = 2
    S2 = 3
    S3 = 4
    SF = 5
    SH = 6
    SHR = 7
    REJ = 8
    RSTO = 9
    RSTR = 10
    RSTOS0 = 11
    RSTRH = 12


FLOW = record_type(
    # What every packet touches comes first, to share cache lines.
    **ENDPOINT_FIELDS,
    one_way="?",
    state="u1",
    network="2i8",
    **LINK_FIELDS,
    wheel_list="i4",
    deadline="i8",
    last="i8",
    packets="2i8",
    ip_bytes="2i8",
    bytes="2i8",
    # TCP, by side.
    sequence_base="2u4",  # The number of the first payload byte.
    sequence_extent="2i8",  # How far past it the side has got, a FIN included.
    phase="2u1",
    sent_fin="2u1",
    began_with_syn="?",
    confirmed="?",  # The source acknowledged something: it is really there.
    timer="u1",
    is_spilled="?",  # It is hashed with its network.
    # ICMP.
    is_message="?",  # Not a connection but one message of the flow `id`, for schemas that count them singly.
    icmp_code="u1",
    # What the source sent since the last OPEN event: DNS queries, and ICMP messages of another size than before.
    longest_label="u1",
    long_lookups="i4",
    size_changes="i4",
    latest_size="i4",
    # The rest.
    event="u1",
    first_side="u1",  # The side that sent its first packet. A packet's side is `packet.end ^ flow.first_side`.
    packets_before="i4",  # How many of its step's packets the event comes after. PACKET is about the next.
    ending="u1",
    settled="?",
    unsettled="i4",  # Itself and its messages. It leaves the table only after them.
    latest_message="i4",
    next_to_settle="i4",
    bucket="i4",
    slot="i4",
    flow_slot="i4",  # Its own slot, or that of a message's flow.
    urgent="i4",
    wrong_fragments="i4",
    sctp_ports="2u2",  # Of its first packet.
    id="i8",
    start="i8",  # Its first packet's timestamp. `opened`, `deadline` and `clock` are on the tracker's clock.
    opened="i8",
    wake_tick="i8",
    report_tick="i8",
    # Its totals at the last OPEN event.
    reported_packets="i8",
    reported_bytes="2i8",
    reported_last="i8",
    # When the event happened, on the tracker's clock and as a timestamp.
    clock="i8",
    time="i8",
)
