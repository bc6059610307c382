"""Gives each record the label of the first rule that matches it, in the words of the record's table."""

import logging
import math
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa

from nidsmon.capture.frames import MICROSECOND, SECOND
from nidsmon.compiled import Array, Row, inline, kernel
from nidsmon.errors import InputError
from nidsmon.flows.packets import DST, ICMP, ICMPV6, SRC
from nidsmon.flows.traits import is_icmp
from nidsmon.labels.boxes import Boxes, file_boxes, lower_ranks
from nidsmon.labels.files import read_rules
from nidsmon.labels.mawilab import DETAILS
from nidsmon.labels.rules import ANY, ANY_NETWORK, Network, Rule, Span, Verdict
from nidsmon.schemas.layouts import load_layouts

MAX_BOXES = 500_000
_HIGH, _LOW, _PORT = 0, 1, 2  # The dimensions of the source, and then of the target.
_PER_END = 3
_PROTOCOL, _TIME, _DIMENSIONS = 6, 7, 8
_ICMP_PORTS = 1 << 16  # Its types lie above the real ports, where only a line that names ICMP looks.
_PLAIN_NAME = r"(\w[\w ./+-]*)?"  # It needs no quotes, and is no formula.
_NAMED_LABELS = ("flow", "nsl-kdd", "behavior")  # Their label is the attack's name.

log = logging.getLogger(__name__)


class Labeller:
    def __init__(self, path: Path, schema: str, with_details: bool = False) -> None:
        self.path = path
        rules = read_rules(path)
        self.has_plain_names = all(re.fullmatch(_PLAIN_NAME, rule.name) for rule in rules.lines)
        self._is_mawilab = rules.is_mawilab
        self._boxes = _boxes_of(rules.lines, path)
        self._outcomes = [*rules.lines, Rule(Verdict.NORMAL)]  # The last is for a record that no rule matches.
        self._columns = _label_columns(self._outcomes, schema, with_details)
        self._counts = np.zeros(len(self._outcomes), np.int64)
        self._earliest, self._latest = ANY[1], ANY[0]

    def columns(self, ends: Array) -> dict[str, pa.Array]:
        ranks = np.full(len(ends), len(self._outcomes) - 1)
        if self._is_mawilab:
            self._match(ends, np.zeros(len(ends), bool), ranks)
            if ends["is_two_way"].any():
                self._match(ends, ends["is_two_way"].copy(), ranks)
        else:
            self._match(ends, ends["is_reply"].copy(), ranks)
        self._counts += np.bincount(ranks, minlength=len(self._counts))
        self._earliest = int(ends["start"].min(initial=self._earliest))
        self._latest = int(ends["start"].max(initial=self._latest))
        return {name: values.take(ranks) for name, values in self._columns.items()}

    def summary(self) -> dict[str, int]:
        """Records by class, how many of them a line matched, and how many lines labelled none."""
        counts = {verdict.value: 0 for verdict in Verdict}
        for rule, count in zip(self._outcomes, self._counts.tolist(), strict=True):
            counts[rule.verdict.value] += count
        by_line = self._counts[:-1]
        return counts | {"matched": int(by_line.sum()), "unused_lines": int((by_line == 0).sum())}

    def warn_if_unused(self) -> None:
        if self._counts[-1] and not self._counts[:-1].any():
            first, last = (datetime.fromtimestamp(time // SECOND, UTC) for time in (self._earliest, self._latest))
            log.warning(
                "no row matched a line of %s, so all are labelled normal; the rows start from %s to %s",
                *(self.path, first.isoformat(), last.isoformat()),
            )

    def _match(self, ends: Array, is_turned: Array, ranks: Array) -> None:
        points = np.empty((len(ends), _DIMENSIONS), np.int64)
        _place(ends, is_turned, self._is_mawilab, points)
        lower_ranks(self._boxes, points, ranks)


def _boxes_of(rules: Sequence[Rule], path: Path) -> Boxes:
    conditions = ((r.source, r.target, [*r.host] * 2, r.source_port, r.target_port, r.protocol) for r in rules)
    if sum(math.prod(len(items) or 1 for items in lists) for lists in conditions) > MAX_BOXES:
        raise InputError(f"the lists in {path} make over {MAX_BOXES:,} combinations; use networks and port ranges")
    ranked = [(rank, box) for rank, rule in enumerate(rules) for box in _boxes_in(rule)]
    spans = np.array([box for _, box in ranked], np.int64).reshape(-1, _DIMENSIONS, 2)
    return file_boxes(spans[:, :, 0], spans[:, :, 1], np.array([rank for rank, _ in ranked], np.int64))


def _boxes_in(rule: Rule) -> Iterator[tuple[Span, ...]]:
    pairs = list(product(rule.source or [ANY_NETWORK], rule.target or [ANY_NETWORK]))
    if rule.host:
        at_source = [(_shared(source, host), target) for source, target in pairs for host in rule.host]
        pairs = at_source + [(source, _shared(target, host)) for source, target in pairs for host in rule.host]
    services = product(rule.source_port or [ANY], rule.target_port or [ANY], rule.protocol or [ANY])
    for (source, target), (source_port, target_port, protocol) in product(pairs, services):
        if protocol[0] in (ICMP, ICMPV6):
            source_port, target_port = _of_icmp(source_port), _of_icmp(target_port)
        box = (*source, source_port, *target, target_port, protocol, (rule.start, rule.end))
        if all(low <= high for low, high in box):
            yield box


def _of_icmp(ports: Span) -> Span:
    return ports if ports == ANY else (_ICMP_PORTS + ports[0], _ICMP_PORTS + ports[1])


def _shared(one: Network, other: Network) -> Network:
    high, low = ((max(a[0], b[0]), min(a[1], b[1])) for a, b in zip(one, other, strict=True))
    return high, low


def _label_columns(rules: Sequence[Rule], schema: str, with_details: bool) -> dict[str, pa.Array]:
    """A value for each rule. Where a table has no word for unsure, the label is missing."""
    layouts = load_layouts(schema)
    label = layouts.label
    words = {Verdict.NORMAL: label.normal, Verdict.ATTACK: label.attack, Verdict.UNSURE: label.unsure}

    def names(normal: str, nameless: str) -> list[str | None]:
        by_verdict = {Verdict.NORMAL: normal, Verdict.UNSURE: None}
        return [by_verdict.get(rule.verdict, rule.name or nameless) for rule in rules]

    columns = {"attack_cat": names("Normal", "Attack")} if "attack_cat" in layouts.native.fields else {}
    is_named = schema in _NAMED_LABELS
    columns[label.column] = names(label.normal, label.attack) if is_named else [words[rule.verdict] for rule in rules]
    if schema == "mawilab" and with_details:
        details = [{"taxonomy": rule.name, **rule.details} for rule in rules]
        columns |= {name: [values.get(name) or None for values in details] for name in DETAILS}
    arrays = {name: pa.array(values, pa.string()).dictionary_encode() for name, values in columns.items()}
    if label.normal.isdigit():
        arrays[label.column] = pa.array(columns[label.column], pa.string()).cast(pa.int64())
    return arrays


@inline
def _port(ends: Row, side: int, as_in_silk: bool) -> int:
    """SiLK gives ICMP the source port 0, and its type and code as the other."""
    if not is_icmp(ends):
        return np.int64(ends.port[side])  # type: ignore[return-value]
    if not as_in_silk:
        return _ICMP_PORTS + ends.port[side]
    return 0 if side == SRC else np.int64(ends.port[SRC]) << 8 | ends.icmp_code


@kernel
def _place(all_ends: Array, is_turned: Array, as_in_silk: bool, points: Array) -> None:
    for number in range(len(all_ends)):
        ends, point = all_ends[number], points[number]
        for side in (SRC, DST):
            first = _PER_END * (side ^ is_turned[number])
            point[first + _HIGH], point[first + _LOW] = ends.high[side], ends.low[side]
            point[first + _PORT] = _port(ends, side, as_in_silk)
        point[_PROTOCOL], point[_TIME] = ends.protocol, (ends.start + MICROSECOND // 2) // MICROSECOND
