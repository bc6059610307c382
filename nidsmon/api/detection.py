"""Captures or an interface to alerts."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from nidsmon.api import Paths
from nidsmon.api.sources import Interfaces, open_captures, open_interfaces
from nidsmon.storage import StrPath

if TYPE_CHECKING:
    from nidsmon.capture.frames import Source
    from nidsmon.monitor import Monitor
    from nidsmon.scoring.model import Model

_FILES = ("alerts", "eve", "flows", "summary", "report")

log = logging.getLogger(__name__)


class Options(TypedDict, total=False):
    model: "StrPath | Model | None"
    device: str
    sensitivity: str
    mutes: StrPath | None
    max_flows: int | None
    alerts: StrPath | None
    eve: StrPath | None
    stats_every: float | None
    flows: StrPath | None
    rotate: float | None
    keep: int | None
    summary: StrPath | None
    report: StrPath | None
    syslog: str | None
    webhook: str | None
    force: bool


def replay(
    captures: Paths, bpf: str | None = None, speed: float | None = None, **options: Unpack[Options]
) -> "Monitor":
    """Iterate over the result for the alerts. `speed` is a multiple of the recorded one; by default the highest."""
    return monitor_for(open_captures(captures, bpf, speed), **options)


def watch(
    interface: Interfaces = None, bpf: str | None = None, seconds: float | None = None, **options: Unpack[Options]
) -> "Monitor":
    """As `replay`, until `seconds` have passed or `stop()` is called. Under sudo, the process drops root."""
    return monitor_for(open_interfaces(interface, bpf, seconds), **options)


def monitor_for(
    source: "Source",
    model: "StrPath | Model | None" = None,
    device: str = "auto",
    sensitivity: str = "normal",
    mutes: StrPath | None = None,
    max_flows: int | None = None,
    **outputs: Any,
) -> "Monitor":
    # These compile, so they are imported only now that root is dropped.
    from nidsmon.alerts.mutes import MuteFile
    from nidsmon.monitor import Monitor
    from nidsmon.outputs.plan import Outputs
    from nidsmon.scoring.folder import load_model

    given = {name: value for name, value in outputs.items() if value is not None}
    given |= {name: Path(given[name]) for name in _FILES if name in given}
    plan = Outputs(**given)
    plan.check(source.paths)
    monitor = Monitor(source, load_model(model, device, sensitivity), plan, MuteFile(mutes), max_flows)
    _warn_if_unfit_for_packets(monitor.model)
    return monitor


def _warn_if_unfit_for_packets(model: "Model") -> None:
    columns, scaling = model.schema.columns, model.encoding.scaling
    always_zero = {name for name, scale in scaling.items() if scale.low == scale.high == 0}  # As it is extracted.
    unsuited = [name for name, column in columns.items() if not column.suits_the_wire]
    if unsuited := [name for name in unsuited if columns[name].test_bed or name not in always_zero]:
        log.warning(
            "the model %s needs columns that packets cannot supply or that only describe a test bed (%s), so its "
            "scores may mislead; train one with --wire",
            model.name,
            ", ".join(unsuited),
        )
    counts = [name for name in scaling if columns[name].is_whole and not columns[name].tolerance]
    if any(scaling[name].low < 0 or scaling[name].high % 1 or float(model.encoding.usual[name]) % 1 for name in counts):
        log.warning(
            "the model %s was trained on values that were already scaled, so packets will all look anomalous to it; "
            "train on a table of raw values",
            model.name,
        )
