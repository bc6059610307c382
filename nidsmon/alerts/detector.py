"""Records to scored flows and alerts."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nidsmon.alerts.alert import Alert
from nidsmon.alerts.describe import brought_up_to_date, examples_of, new_alert
from nidsmon.alerts.incidents import END_OF_TIME, Incident, Incidents, Notice, Rule
from nidsmon.alerts.mutes import Mute
from nidsmon.alerts.own_traffic import OwnTraffic
from nidsmon.alerts.verdicts import Verdicts
from nidsmon.compiled import Array, concatenate
from nidsmon.flows.flow import FLOW
from nidsmon.schemas.extractor import Extractor, Records
from nidsmon.scoring.model import Model


@dataclass(frozen=True)
class Findings:
    records: Records
    scores: Array  # Of each record, or 0 for a report that has none.
    flow_scores: Array  # The highest of each one's flow so far.
    serials: Array  # For each anomalous record, the cases that it joined at its source and at its target, or 0.
    opened: list[Alert] = field(default_factory=list)
    closed: list[Alert] = field(default_factory=list)  # With their final totals.
    muted: list[Alert] = field(default_factory=list)  # Those that opened or closed unannounced.


class Detector:
    def __init__(self, model: Model, extractor: Extractor) -> None:
        self.model = model
        self.verdicts = Verdicts(model.threshold, model.false_alarm_rate)
        self.incidents = Incidents(extractor.row_type, Rule(model.scorer.weightless))
        self.alert_count = self.muted_count = 0
        self.own_traffic = OwnTraffic()
        self._extractor = extractor
        self._open: dict[int, Alert] = {}  # By the incident's slot.
        self._muted: dict[int, Alert] = {}
        self._mutes: Sequence[Mute] = ()
        self.judge(Records(np.empty(0, FLOW), np.empty(0, extractor.row_type), 0, 0))  # Compiles.

    def judge(self, records: Records, mutes: Sequence[Mute] = ()) -> Findings:
        is_scored, scores = self._extractor.is_scored(records.reports), np.zeros(len(records.reports))
        is_scored &= ~self.own_traffic.among(records.reports)
        if is_scored.any():
            scores[is_scored] = self.model.scores_of_traffic(self._extractor.table(records.rows.compress(is_scored)))
        return self.weigh(records, scores, mutes)

    def weigh(self, records: Records, scores: Array, mutes: Sequence[Mute] = ()) -> Findings:
        """For records that have been scored."""
        if records.clock_step:
            self.incidents.step_clock(records.clock_step)
        is_anomalous = self.model.is_anomalous(scores)
        serials = np.zeros((is_anomalous.sum(), 2), np.int64)
        findings = Findings(records, scores, self.verdicts.update(records.reports, scores), serials)
        if mutes != self._mutes:
            self._mutes = mutes
            self._review_muted(findings)
        clues = records.reports.compress(is_anomalous), records.rows.compress(is_anomalous)
        until = END_OF_TIME if records.is_last else records.clock
        gathered = self.incidents.gather(*clues, scores[is_anomalous] / self.model.threshold, serials, until)
        notices = [(notice, slot, self.incidents[slot]) for notice, slot in gathered]
        alerts = iter(self._describe([incident for notice, _, incident in notices if notice == Notice.OPENED], records))
        for notice, slot, incident in notices:
            if notice == Notice.OPENED:
                self._admit(slot, next(alerts), findings)
            else:
                self._close(slot, incident, findings)
        return findings

    def open_alerts(self, most: int) -> list[Alert]:
        """The latest, and the latest that are muted, with their totals so far."""
        latest = [*list(self._open.items())[-most:], *list(self._muted.items())[-most:]]
        return [brought_up_to_date(alert, self.incidents[slot]) for slot, alert in latest]

    def use_model(self, model: Model) -> None:
        """Another threshold, or another model of the same schema, from the next batch on."""
        rescale = 1 if model.scorer is self.model.scorer else model.threshold / self.model.threshold
        self.verdicts.retune(model.threshold, model.false_alarm_rate, rescale)
        self.incidents.weigh_from(model.scorer.weightless)
        self.model = model

    def _describe(self, incidents: list[Incident], records: Records) -> list[Alert]:
        if not incidents:
            return []
        table = self._extractor.table(concatenate([incident.row for incident in incidents]))
        flows = examples_of(concatenate([incident.flow for incident in incidents]))
        parts = zip(incidents, flows, self.model.reasons(table), strict=True)
        return [new_alert(*part, self.model.threshold, records.clock) for part in parts]

    def _admit(self, slot: int, alert: Alert, findings: Findings) -> None:
        if any(mute.matches(alert) for mute in self._mutes):
            self._muted[slot] = alert
            self.muted_count += 1
            findings.muted.append(alert)
        else:
            self._open[slot] = alert
            self.alert_count += 1
            findings.opened.append(alert)

    def _close(self, slot: int, incident: Incident, findings: Findings) -> None:
        if muted := self._muted.pop(slot, None):
            findings.muted.append(brought_up_to_date(muted, incident))
        else:
            findings.closed.append(brought_up_to_date(self._open.pop(slot), incident))

    def _review_muted(self, findings: Findings) -> None:
        """An incident that outlasts its mute is announced after all."""
        muted, self._muted = self._muted, {}
        self.muted_count -= len(muted)
        for slot, alert in muted.items():
            self._admit(slot, alert, findings)
