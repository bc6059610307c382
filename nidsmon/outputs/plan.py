"""Where the results of a run of detection are to go."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from nidsmon.errors import InputError
from nidsmon.outputs.courier import Destination
from nidsmon.outputs.html import check_page
from nidsmon.outputs.json_files import check_log, check_summary
from nidsmon.outputs.syslog import Syslog
from nidsmon.outputs.tables import check_table_output, table_format
from nidsmon.storage import check_outputs, check_writable, is_stream


@dataclass(frozen=True)
class Outputs:
    alerts: Path | None = None
    eve: Path | None = None
    flows: Path | None = None
    summary: Path | None = None
    report: Path | None = None
    syslog: str | None = None
    webhook: str | None = None
    stats_every: float = 60
    rotate: float | None = None
    keep: int | None = None
    force: bool = False

    def check(self, inputs: Iterable[Path]) -> None:
        """Before any work, and before any file is made."""
        check_outputs([self.alerts, self.eve, self.flows, self.summary, self.report], inputs)
        self._check_flows()
        for path in filter(None, [self.alerts, self.eve]):
            check_log(path)
        if self.summary:
            check_summary(self.summary)
        if self.report:
            check_page(self.report)
        for path in filter(None, [self.alerts, self.eve, self.flows, self.summary]):
            if not path.exists() or path not in (self.alerts, self.eve):  # A log may be all that it can write to.
                check_writable(path)
        self.destinations()

    def destinations(self) -> dict[str, Destination]:
        destinations: dict[str, Destination] = {"syslog": Syslog(self.syslog)} if self.syslog else {}
        if self.webhook:
            from nidsmon.outputs.webhook import Webhook  # requests is slow to import.

            destinations["webhook"] = Webhook(self.webhook)
        return destinations

    def _check_flows(self) -> None:
        if self.keep is not None and (self.rotate is None or self.keep < 1):
            raise InputError("--keep needs --rotate, and a number of files above 0")
        if self.rotate is not None:
            if not self.flows or is_stream(self.flows):
                raise InputError("--rotate needs the name of a file from --flows, such as flows.parquet")
            if self.rotate < 1:
                raise InputError("--rotate needs a period of at least 1 s")
            table_format(self.flows)
        elif self.flows:
            check_table_output(self.flows, self.force)
