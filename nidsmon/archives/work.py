"""What is done to each capture. It travels to the workers, so it holds only plain values and absolute paths."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nidsmon.capture.frames import Source

Counts = dict[str, Any]
Prepared = tuple["Source", Callable[[], Counts]]  # The source, by which it is stopped, and the run itself.


@dataclass(frozen=True)
class Extract:
    ending: str
    schema: str
    bpf: str | None
    addresses: bool
    native: bool
    labels: str | None

    @property
    def endings(self) -> list[str]:
        return [self.ending]

    def settings(self) -> dict[str, Any]:
        """All that the outputs depend on, besides the capture."""
        return asdict(self) | {"labels": self.labels and _digest(Path(self.labels))}

    def prepare(self, capture: Path, outputs: list[Path]) -> Prepared:
        from nidsmon.api.extraction import Extraction

        options: dict[str, Any] = {"addresses": self.addresses, "native": self.native, "labels": self.labels}
        extraction = Extraction(capture, self.schema, self.bpf, **options)

        def run() -> Counts:
            extraction.write(outputs[0])
            return extraction.summary()

        return extraction.source, run


@dataclass(frozen=True)
class Replay:
    flows_ending: str | None
    bpf: str | None
    model: str
    device: str
    sensitivity: str
    mutes: str

    @property
    def endings(self) -> list[str]:
        return ["eve.json", *filter(None, [self.flows_ending])]

    def settings(self) -> dict[str, Any]:
        """The device changes no verdict. Mutes come and go, and a new one is no reason to redo an archive."""
        model = _digest(Path(self.model) / "model.json")  # It holds the weights' checksum.
        return {"flows_ending": self.flows_ending, "bpf": self.bpf, "model": model, "sensitivity": self.sensitivity}

    def prepare(self, capture: Path, outputs: list[Path]) -> Prepared:
        from nidsmon.api.detection import replay

        monitor = replay(
            capture,
            self.bpf,
            model=self.model,
            device=self.device,
            sensitivity=self.sensitivity,
            mutes=self.mutes,
            alerts=outputs[0],
            flows=outputs[1] if self.flows_ending else None,
        )

        def run() -> Counts:
            for _ in monitor.findings():
                pass
            return monitor.summary()

        return monitor.source, run


Work = Extract | Replay


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
