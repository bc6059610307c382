"""From a source to records. `extract`, `replay`, `watch` and `baseline` differ only in the source and in what follows.

Decoding, tracking and building rows run in a thread of their own, beside whatever consumes the records.
"""

import logging
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from nidsmon.capture.frames import FrameBatch, Source
from nidsmon.compiled import Array, concatenate
from nidsmon.errors import InputError
from nidsmon.flows.decode import Decoder
from nidsmon.flows.flow import FLOW
from nidsmon.flows.packets import PACKET, Outcome
from nidsmon.flows.tracker import MAX_FLOWS, FlowTracker
from nidsmon.schemas import new_extractor
from nidsmon.schemas.extractor import Records, Step
from nidsmon.threads import in_background

_BATCH_SECONDS = 0.1
# Reports in a batch, and batches ahead. Scoring is the slower stage, so its queue is always full, and costs memory.
_QUEUE_FOR_EXPORT, _QUEUE_FOR_SCORING = (1 << 14, 4), (1 << 13, 2)

log = logging.getLogger(__name__)


class Pipeline:
    def __init__(self, source: Source, schema: str, capacity: int = MAX_FLOWS, only_exports: bool = False) -> None:
        self.source = source
        self.extractor = new_extractor(schema)
        if only_exports:
            self.extractor.skip_scoring()
        self.observers: list[Callable[[Step], None]] = []  # They see the packets, in the pipeline's thread.
        self._decoder = Decoder(self.extractor.opens_tunnels)
        self._tracker = FlowTracker(self.extractor.counts_messages, capacity, self.extractor.reports_packets)
        # An empty run, which must leave no trace, compiles everything, before a live source starts to count its time.
        self._nothing, *_ = *self._follow(FrameBatch()), *self._finish()
        self._parts: list[tuple[Array, Array]] = []
        self._waiting = self._source_batches = self._clock_step = 0
        self._deadline = 0.0
        self._batch_reports, self._batches_ahead = _QUEUE_FOR_EXPORT if only_exports else _QUEUE_FOR_SCORING

    def rehearse(self) -> Records:
        """An empty batch, which compiles what the observers and the caller need before any packet waits for it."""
        for observe in self.observers:
            observe(self._step_of(np.empty(0, FLOW)))
        return Records(*self._nothing, 0, 0)

    def records(self) -> Generator[Records]:
        """Batches, several times a second and at least once, with no records in them if need be."""
        with closing(in_background(self._run(), self._batches_ahead)) as batches:
            yield from filter(None, batches)

    @property
    def open_flows(self) -> int:
        return self._tracker.open_flows

    @property
    def evicted_flows(self) -> int:
        return self._tracker.overflows["flows_evicted"]

    def summary(self) -> dict[str, Any]:
        """Every packet is in a flow, or skipped for a reason, or was dropped before it could be counted."""
        skipped = self._decoder.counts
        in_flows = skipped.pop(Outcome.DECODED)
        overflows = {**self._decoder.overflows, **self._tracker.overflows, **self.extractor.overflows}
        return {
            "packets": in_flows + sum(skipped.values()),
            "packets_in_flows": in_flows,
            "skipped": {outcome.name.lower(): count for outcome, count in skipped.items() if count},
            "dropped": self.source.dropped,
            **({"outages": self.source.outages} if self.source.is_interface else {}),
            "restamped": self.source.restamped,
            "flows": self._tracker.flows_seen,
            "overflows": {name: count for name, count in overflows.items() if count},
        }

    def _run(self) -> Generator[Records]:
        with closing(self.source.batches()) as batches:
            for batch in batches:
                if batch.clock_step:
                    yield self._take()
                    self._tracker.step_clock(batch.clock_step)
                    self._clock_step = batch.clock_step
                yield from self._gather(self._follow(batch))
                self._source_batches += 1
                if self.source.in_step or time.monotonic() >= self._deadline:
                    yield self._take()
        self._check_decoding()
        yield from self._gather(self._finish())
        yield self._take(is_last=True)

    def _gather(self, parts: Iterator[tuple[Array, Array]]) -> Iterator[Records]:
        for reports, rows in parts:
            self._parts.append((reports, rows))
            self._waiting += len(reports)
            if self._waiting >= self._batch_reports:
                yield self._take()

    def _follow(self, batch: FrameBatch) -> Iterator[tuple[Array, Array]]:
        frames = batch.frames
        for packets, events in self._tracker.track(self._decoder.decode(batch), batch.now):
            step = Step(batch.data, frames[: len(packets)], packets, events, self._tracker.clock)
            for observe in self.observers:
                observe(step)
            yield self.extractor.build(step)
            frames = frames[len(packets) :]

    def _finish(self) -> Iterator[tuple[Array, Array]]:
        for events in self._tracker.finish():
            yield self.extractor.build(self._step_of(events))
        yield self.extractor.build(self._step_of(np.empty(0, FLOW), is_last=True))

    def _step_of(self, events: Array, is_last: bool = False) -> Step:
        nothing = FrameBatch()
        return Step(nothing.data, nothing.frames, np.empty(0, PACKET), events, self._tracker.clock, is_last)

    def _take(self, is_last: bool = False) -> Records:
        reports, rows = zip(self._nothing, *self._parts, strict=True)
        self._parts.clear()
        self._waiting, self._deadline = 0, time.monotonic() + _BATCH_SECONDS
        times = self._tracker.clock, self._tracker.time
        step, self._clock_step = self._clock_step, 0
        return Records(concatenate(reports), concatenate(rows), *times, is_last, self._source_batches, step)

    def _check_decoding(self) -> None:
        counts = self._decoder.counts
        faults = {outcome.name.lower().replace("_", " "): count for outcome, count in counts.items() if count}
        if link_types := ", ".join(map(str, sorted(self._decoder.unsupported_link_types))):
            faults[f"of the unsupported link type {link_types}"] = faults.pop("unsupported link")
        is_usable = any(counts[outcome] for outcome in (Outcome.DECODED, Outcome.FILTERED, Outcome.STRAY_FRAGMENT))
        if faults and not is_usable and not self.source.is_interface:
            causes = ", ".join(f"{count:,} {fault}" for fault, count in faults.items())
            raise InputError(f"no packet in {self.source.name} could be decoded: {causes}")
        if link_types:
            skipped = f"{counts[Outcome.UNSUPPORTED_LINK]:,}"
            log.warning("skipped %s packets of the unsupported link type %s", skipped, link_types)
