"""Captures or an interface to alerts."""

import logging
from typing import TYPE_CHECKING, TypedDict, Unpack

from nidsmon.api import Paths, as_path
from nidsmon.api.sources import open_captures, open_interface
from nidsmon.storage import StrPath

if TYPE_CHECKING:
    from nidsmon.capture.frames import Source
    from nidsmon.monitor import Monitor
    from nidsmon.scoring.model import Model

log = logging.getLogger(__name__)


class Options(TypedDict, total=False):
    model: "StrPath | Model | None"
    device: str
    sensitivity: str
    mutes: StrPath | None
    alerts: StrPath | None
    flows: StrPath | None
    summary: StrPath | None
    force: bool


def replay(
    captures: Paths, bpf: str | None = None, speed: float | None = None, **options: Unpack[Options]
) -> "Monitor":
    """Iterate over the result for the alerts. `speed` is a multiple of the recorded one; by default the highest."""
    return monitor_for(open_captures(captures, bpf, speed), **options)


def watch(
    interface: str | None = None, bpf: str | None = None, seconds: float | None = None, **options: Unpack[Options]
) -> "Monitor":
    """As `replay`, until `seconds` have passed or `stop()` is called. Under sudo, the process drops root."""
    return monitor_for(open_interface(interface, bpf, seconds), **options)


def monitor_for(
    source: "Source",
    model: "StrPath | Model | None" = None,
    device: str = "auto",
    sensitivity: str = "normal",
    mutes: StrPath | None = None,
    alerts: StrPath | None = None,
    flows: StrPath | None = None,
    summary: StrPath | None = None,
    force: bool = False,
) -> "Monitor":
    # These compile, so they are imported only now that root is dropped.
    from nidsmon.alerts.mutes import MuteFile
    from nidsmon.monitor import Monitor, Outputs
    from nidsmon.scoring.folder import load_model

    outputs = Outputs(as_path(alerts), as_path(flows), as_path(summary), force)
    outputs.check(source.paths)
    monitor = Monitor(source, load_model(model, device, sensitivity), outputs, MuteFile(mutes))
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
