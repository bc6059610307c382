"""Captures or an interface to a model of that network."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from nidsmon.api import Paths
from nidsmon.api.sources import open_captures
from nidsmon.errors import SourceLostError
from nidsmon.storage import StrPath

if TYPE_CHECKING:
    from nidsmon.alerts.alert import Alert
    from nidsmon.capture.frames import Source
    from nidsmon.training.baseline import Baseline
    from nidsmon.training.descent import Progress

log = logging.getLogger(__name__)


def baseline(
    captures: Paths,
    output: StrPath | None = None,
    bpf: str | None = None,
    seed: int = 0,
    device: str = "auto",
    mutes: StrPath | None = None,
    force: bool = False,
) -> "Baseline":
    """Learn a network from its captures, and save the model in the folder `output` if one is given."""
    lesson = Lesson(open_captures(captures, bpf), output, device, mutes, force)
    lesson.listen()
    return lesson.learn(seed)


class Lesson:
    """The two steps of a baseline, apart, so that a command can stop the first early and show each one's progress."""

    def __init__(
        self, source: "Source", output: StrPath | None, device: str, mutes: StrPath | None, force: bool
    ) -> None:
        # These compile, so they are imported only now that root is dropped.
        from nidsmon.alerts.mutes import MuteFile
        from nidsmon.monitor import Monitor
        from nidsmon.outputs.plan import Outputs
        from nidsmon.scoring.folder import GENERIC_MODEL, bundled_models, check_destination, load_model
        from nidsmon.training.traffic import Sample

        self._output = Path(output) if output else None
        if self._output:
            check_destination(self._output, force)
        self._mutes = MuteFile(mutes)
        self.monitor = Monitor(source, load_model(bundled_models()[GENERIC_MODEL], device), Outputs(), None)
        self.monitor.warns_of_misfit = False
        self._sample = Sample(self.monitor.pipeline.extractor)
        self._alerts: list[Alert] = []

    def listen(self) -> None:
        try:
            for findings in self.monitor.findings():
                self._sample.add(findings.records)
                self._alerts += findings.closed
        except SourceLostError as error:
            log.warning("%s; learning from the traffic until then", error)

    def learn(self, seed: int = 0, progress: "Progress | None" = None) -> "Baseline":
        from nidsmon.scoring.folder import save_model
        from nidsmon.training.baseline import divide, learn
        from nidsmon.training.fit import describe_source

        source, device = self.monitor.source, self.monitor.model.engine.choice
        result = learn(divide(self._sample.traffic(), self._alerts, self._mutes.in_force()), seed, device, progress)
        result.model.provenance["training_data"] = [*map(describe_source, source.paths)] or [{"stream": source.name}]
        if self._output:
            save_model(result.model, self._output)
        return result
