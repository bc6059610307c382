"""A dossier for each alert: its own copy of its first flows and packets, which outlasts the other stores."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nidsmon.alerts.alert import Alert
from nidsmon.alerts.detector import Findings
from nidsmon.compiled import Array
from nidsmon.flows.packets import DST, SRC
from nidsmon.flows.series import Series
from nidsmon.review.evidence import Evidence, HeldPacket
from nidsmon.review.flows import FlowStore

MAX_DOSSIERS = 500
MAX_FLOWS, MAX_PACKETS = 500, 100
_TIMELINE_BUCKETS = 256
_RECENT_CLUES = 1 << 16  # An alert's first flows come before it opens.


@dataclass(eq=False)
class Dossier:
    alert: Alert
    flows: FlowStore
    timeline: Series = field(default_factory=lambda: Series(buckets=_TIMELINE_BUCKETS))
    packets: list[HeldPacket] = field(default_factory=list)
    is_open: bool = True
    is_muted: bool = False
    is_acknowledged: bool = False
    application: str | None = None  # Found when it is first looked at.

    @property
    def status(self) -> str:
        return "muted" if self.is_muted else "seen" if self.is_acknowledged else "open" if self.is_open else "ended"

    @property
    def needs_attention(self) -> bool:
        return not (self.is_muted or self.is_acknowledged)


class _Clues(NamedTuple):
    """Anomalous records."""

    reports: Array
    rows: Array
    ratios: Array
    serials: Array


class Dossiers:
    def __init__(self, row_type: np.dtype[Any], evidence: Evidence) -> None:
        self.changes = 0
        self._by_serial: dict[int, Dossier] = {}
        self._row_type, self._evidence = row_type, evidence
        self._recent: deque[_Clues] = deque()
        self._recent_count = 0

    def all(self) -> list[Dossier]:
        return list(self._by_serial.values())

    def add(self, findings: Findings, threshold: float) -> None:
        is_anomalous, records = findings.scores > threshold, findings.records
        if is_anomalous.any():
            anomalous = records.reports.compress(is_anomalous), records.rows.compress(is_anomalous)
            clues = _Clues(*anomalous, findings.scores[is_anomalous] / threshold, findings.serials)
            for serial in np.intersect1d(clues.serials, list(self._by_serial)).tolist():
                _enter(self._by_serial[serial], clues)
            self._remember(clues)
        muted = [(alert, True) for alert in findings.muted]
        for alert, is_muted in [*muted, *((alert, False) for alert in findings.opened)][-MAX_DOSSIERS:]:
            dossier = self._by_serial.get(alert.serial) or self._open(alert)
            dossier.alert, dossier.is_muted = alert, is_muted
        self.update(findings.closed, is_open=False)
        self.changes += bool(findings.opened or findings.muted)

    def update(self, alerts: list[Alert], is_open: bool = True) -> None:
        for alert in alerts:
            if (dossier := self._by_serial.get(alert.serial)) and (dossier.alert, dossier.is_open) != (alert, is_open):
                dossier.alert, dossier.is_open = alert, is_open
                self.changes += 1

    def _remember(self, clues: _Clues) -> None:
        self._recent.append(clues)
        self._recent_count += len(clues.ratios)
        while self._recent_count - len(self._recent[0].ratios) >= _RECENT_CLUES:
            self._recent_count -= len(self._recent.popleft().ratios)

    def _open(self, alert: Alert) -> Dossier:
        if len(self._by_serial) == MAX_DOSSIERS:  # Those that were dealt with make way first.
            spare = min(self._by_serial.values(), key=lambda old: (old.needs_attention, -old.alert.severity))
            del self._by_serial[spare.alert.serial]
        dossier = Dossier(alert, FlowStore(self._row_type, MAX_FLOWS))
        for clues in self._recent:
            _enter(dossier, clues)
        dossier.packets = self._evidence.packets_of(dossier.flows.flows["id"][: len(dossier.flows)], MAX_PACKETS)
        self._by_serial[alert.serial] = dossier
        return dossier


def _enter(dossier: Dossier, clues: _Clues) -> None:
    members = np.flatnonzero(clues.serials[:, SRC if dossier.alert.source else DST] == dossier.alert.serial)
    if not len(members):
        return
    clocks, ids = clues.reports["clock"][members], clues.reports["id"][members]
    dossier.timeline.add(clocks, np.log10(clues.ratios[members]), int(clocks[-1]))
    held = dossier.flows.flows["id"][: len(dossier.flows)]
    kept = np.concatenate([held, np.setdiff1d(ids, held)])[:MAX_FLOWS]
    is_kept, order = np.isin(ids, kept), kept.argsort()
    members, places = members[is_kept], order[kept.searchsorted(ids[is_kept], sorter=order)]
    dossier.flows.add(clues.reports.take(members), clues.rows.take(members), clues.ratios[members], places)
