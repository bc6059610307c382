"""Learns one network from its own traffic, less whatever the bundled model takes for an attack."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from ipaddress import IPv6Address, ip_address

import numpy as np
import pyarrow as pa

from nidsmon.alerts.alert import Alert
from nidsmon.alerts.mutes import Mute
from nidsmon.capture.frames import SECOND
from nidsmon.compiled import Array
from nidsmon.errors import InputError
from nidsmon.flows.packets import IPV4_PREFIX
from nidsmon.schemas.columns import Schema, load_schema
from nidsmon.scoring.model import Model
from nidsmon.training.descent import Progress
from nidsmon.training.fit import calibrate, fit
from nidsmon.training.recipes import TRAFFIC_RECIPE
from nidsmon.training.traffic import Traffic
from nidsmon.wording import counted, duration

MIN_FLOWS = 1000  # The later part then has 300, and a threshold can lie above all but one.
ADVISED_SECONDS = 24 * 3600
RECIPE = replace(TRAFFIC_RECIPE, name="baseline", false_alarm_rate=0.004)
_FITTED_SHARE = 0.7
_STEPS = 1500
_NEARLY = 0.95
_LEAD_UP = 3600 * SECOND  # An attack's first flows look ordinary, and come before its incident.
_RARE_SHARE = 0.1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Division:
    """A network's traffic, divided by its use."""

    rows: pa.Table  # To fit on.
    fitted_flows: int
    later: Traffic  # To set the threshold.
    left_out_flows: int
    left_out: list[Alert]
    marked_normal: list[Alert]


@dataclass(frozen=True)
class Baseline:
    model: Model
    traffic: Division


def divide(traffic: Traffic, alerts: Sequence[Alert], mutes: Sequence[Mute]) -> Division:
    """`alerts` are the generic model's on this traffic. Those that a mute marks as normal are learned."""
    is_marked = [any(mute.normal and mute.matches(alert) for mute in mutes) for alert in alerts]
    marked = [alert for alert, mark in zip(alerts, is_marked, strict=True) if mark]
    attacks = [alert for alert, mark in zip(alerts, is_marked, strict=True) if not mark]
    is_attack = _belongs(traffic.flows, attacks)
    left_out, clean = traffic[is_attack].flow_count, traffic[~is_attack]
    if clean.flow_count < MIN_FLOWS:
        besides = f", besides {left_out:,} that look like attacks" if left_out else ""
        found = counted(clean.flow_count, "flow")
        raise InputError(f"a baseline needs at least {MIN_FLOWS:,} flows, and the traffic has {found}{besides}")
    seconds = float(np.ptp(clean.flows["opened"])) / SECOND
    if seconds < _NEARLY * ADVISED_SECONDS:
        log.warning("the traffic covers only %s; give a full day, or daily routines may alert", duration(seconds))
    is_later = clean.is_later(_FITTED_SHARE)
    fitted = clean[~is_later | _belongs(clean.flows, marked)]
    rows = _with_rare_rows_repeated(fitted.table, load_schema("behavior"))
    return Division(rows, fitted.flow_count, clean[is_later], left_out, attacks, marked)


def learn(traffic: Division, seed: int, device: str, progress: Progress | None = None) -> Baseline:
    recipe = replace(RECIPE, epochs=math.ceil(_STEPS / math.ceil(len(traffic.rows) / RECIPE.batch_size)))
    model = fit(traffic.rows, load_schema("behavior"), "cnvae", recipe, seed, device, progress)
    calibrate(model, traffic.later.flow_scores(model.scores), recipe)
    return Baseline(model, traffic)


def _belongs(flows: Array, alerts: Sequence[Alert]) -> Array:
    """Whether each flow lies within an alert's scope and time."""
    belongs = np.zeros(len(flows), bool)
    for alert in alerts:
        first, last = alert.totals.first * SECOND - _LEAD_UP, (alert.totals.last + 1) * SECOND
        is_within = (flows["last"] >= first) & (flows["start"] <= last)
        is_source, is_target = _is_at(flows, alert.source), _is_at(flows, alert.target)
        is_within &= (is_source & is_target[:, ::-1]).any(1)  # Either way round: a reflected flood's flows are turned.
        if alert.port is not None:
            is_within &= (flows["port"] == alert.port).any(1)
        belongs |= is_within
    return belongs


def _is_at(flows: Array, address: str | None) -> Array:
    """For each end of each flow. No address stands for any."""
    if address is None:
        return np.ones(flows["low"].shape, bool)
    parsed = ip_address(address)
    high, low = np.frombuffer((parsed if parsed.version == 6 else IPv6Address(IPV4_PREFIX | int(parsed))).packed, ">i8")
    return (flows["high"] == high) & (flows["low"] == low)


def _with_rare_rows_repeated(table: pa.Table, schema: Schema) -> pa.Table:
    """A nightly backup is a few records in a day's, and too few for the network to learn."""
    own = [column for column in schema.columns.values() if column.tolerance]
    groups = [np.flatnonzero(table[column.name].to_numpy() > column.allowance) for column in own]
    wanted = int(_RARE_SHARE * len(table))
    repeats = [np.resize(rows, wanted - len(rows)) for rows in groups if 0 < len(rows) < wanted]
    return table.take(np.concatenate([np.arange(len(table)), *repeats]))
