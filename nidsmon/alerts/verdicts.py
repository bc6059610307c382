"""Scores of records to scores of flows, and whether the model fits the network.

A flow's score is the highest of its records' so far. Fit is judged on sessions alone, in periods of at least a
minute and a hundred of them, so that a scan or a flood is not taken for a misfit.
"""

import numpy as np

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import Array, Row, inline, kernel, record_type
from nidsmon.flows.tracker import MAX_FLOWS
from nidsmon.flows.traits import is_probe

_PERIOD, _PERIOD_SESSIONS = 60 * SECOND, 100
_MISFIT_PERIODS = 5
_MISFIT_FACTOR, _LEAST_MISFIT_SHARE = 4, 0.1

_BEST = record_type(owner="i8", score="f8")  # The owner is the flow's id plus 1, so that zeros mean none.
_STATE = record_type(
    threshold="f8",
    misfit_share="f8",
    scored_flows="i8",
    anomalous_flows="i8",
    period_start="i8",
    period_sessions="i8",
    period_anomalous="i8",
    high_periods="i8",
    latest_misfit="f8",
)


class Verdicts:
    def __init__(self, threshold: float, false_alarm_rate: float) -> None:
        self._best = np.zeros(MAX_FLOWS, _BEST)
        self._state = np.zeros(1, _STATE)
        self.retune(threshold, false_alarm_rate)

    def retune(self, threshold: float, false_alarm_rate: float, rescale: float = 1) -> None:
        """`rescale` carries the scores of open flows over to another model's scale. Fit is judged afresh."""
        if rescale != 1:
            self._best["score"] *= rescale
        self._state["threshold"], self._state["high_periods"], self._state["latest_misfit"] = threshold, 0, 0
        self._state["misfit_share"] = max(_MISFIT_FACTOR * false_alarm_rate, _LEAST_MISFIT_SHARE)

    def update(self, reports: Array, scores: Array) -> Array:
        flow_scores = np.empty_like(scores)
        _update(self._best, self._state, reports, scores, flow_scores)
        return flow_scores

    @property
    def scored_flows(self) -> int:
        return int(self._state["scored_flows"][0])

    @property
    def anomalous_flows(self) -> int:
        return int(self._state["anomalous_flows"][0])

    @property
    def misfit(self) -> float:
        """The anomalous share, if it has ever stayed far above the model's own; else 0."""
        return float(self._state["latest_misfit"][0])


@inline
def _judge_fit(state: Row, clock: int, is_new: bool, turned_anomalous: bool) -> None:
    if state.period_sessions == 0:
        state.period_start = clock
    state.period_sessions += is_new
    state.period_anomalous += turned_anomalous
    if state.period_sessions >= _PERIOD_SESSIONS and clock - state.period_start >= _PERIOD:
        share = min(state.period_anomalous / state.period_sessions, 1)
        state.high_periods = state.high_periods + 1 if share > state.misfit_share else 0
        if state.high_periods >= _MISFIT_PERIODS:
            state.latest_misfit = share
        state.period_sessions = state.period_anomalous = 0


@kernel
def _update(bests: Array, states: Array, reports: Array, scores: Array, flow_scores: Array) -> None:
    state = states[0]
    for number in range(len(reports)):
        flow = reports[number]
        best = bests[flow.flow_slot]
        is_new = best.owner != flow.id + 1
        if is_new:
            best.owner, best.score = flow.id + 1, 0
        turned_anomalous = best.score <= state.threshold < scores[number]
        flow_scores[number] = best.score = max(best.score, scores[number])
        state.scored_flows += is_new
        state.anomalous_flows += turned_anomalous
        if not is_probe(flow):
            _judge_fit(state, flow.clock, is_new, turned_anomalous)
