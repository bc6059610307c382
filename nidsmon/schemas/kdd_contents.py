"""NSL-KDD's content columns, from what payload inspection found."""

from nidsmon.compiled import Array, Row, inline, kernel
from nidsmon.flows.flow import Event
from nidsmon.flows.packets import TCP
from nidsmon.schemas.payload_session import Account

_MOST_SU_ATTEMPTS = 2  # The table has no higher value.


@inline
def _write_counts(found: Row, earlier: Row, row: Row) -> None:
    row.hot = found.hot - earlier.hot
    row.num_failed_logins = found.num_failed_logins - earlier.num_failed_logins
    row.num_compromised = found.num_compromised - earlier.num_compromised
    row.su_attempted = min(found.su_attempted - earlier.su_attempted, _MOST_SU_ATTEMPTS)
    row.num_root = found.num_root - earlier.num_root
    row.num_file_creations = found.num_file_creations - earlier.num_file_creations
    row.num_shells = found.num_shells - earlier.num_shells
    row.num_access_files = found.num_access_files - earlier.num_access_files


@inline
def _write_flags(found: Row, row: Row) -> None:
    if found.asks_login:
        row.logged_in = found.logged_in
    row.root_shell = found.num_root > 0
    row.is_guest_login = found.logged_in and found.account == Account.GUEST
    row.is_host_login = found.logged_in and found.account == Account.PRIVILEGED


@kernel
def add_contents(events: Array, findings: Array, reported: Array, nothing: Row, rows: Array) -> None:
    """`reported` keeps each flow's findings at its last OPEN event, whose row counts only what is new."""
    count = 0
    for number in range(len(events)):
        flow, found = events[number], findings[number]
        if flow.protocol == TCP and flow.event >= Event.OPEN:
            is_later_report = flow.event == Event.OPEN and flow.reported_packets > 0
            _write_counts(found, reported[flow.slot] if is_later_report else nothing, rows[count])
            _write_flags(found, rows[count])
            if flow.event == Event.OPEN:
                reported[flow.slot] = found
        count += flow.event >= Event.OPEN
