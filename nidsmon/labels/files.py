"""Reads a label file: MAWILab's own, or a CSV of hosts and times.

An empty cell matches anything, so whatever might be a misplaced or misnamed condition is refused, not passed over.
"""

import csv
import gzip
import io
import logging
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from nidsmon.errors import InputError
from nidsmon.labels import mawilab
from nidsmon.labels.rules import Rule, Rules, Verdict, folded, moment, networks, ports, protocols

Cells = dict[str, str]  # Those of a line that are not empty, by the meaning of their column.

MAX_CHARACTERS = 1 << 25
MAX_LINES = 250_000
MAX_NAME = 100
_MAX_LINES_BEFORE_HEADER = 100
_SEPARATORS = ",;\t|"

# Patterns for a heading's letters, in lower case.
_SOURCE, _TARGET, _ADDRESS = "(src|source|attacker)", "(dst|dest|destination|target|victim)", "(ip|addr|address|host)"
_HEADINGS = {
    "source": rf"{_SOURCE}{_ADDRESS}?|sip|saddr",
    "target": rf"{_TARGET}{_ADDRESS}?|dip|daddr",
    "host": rf"(ip)?{_ADDRESS}s?|network",
    "source_port": rf"({_SOURCE}|s)ports?",
    "target_port": rf"({_TARGET}|d|ds)?ports?",
    "protocol": r"proto(col)?",
    "start": r"(start|begin|s)time|start|begin",
    "end": r"(end|stop|e|l)time|end|stop",
    "label": r"label|class",
    "name": r"kind|name|attack|attack(name|type|cat)|category|taxonomy",
    "is_attack": r"isattack|malicious",
}
_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("source", "target", "host"), networks),
    **dict.fromkeys(("source_port", "target_port"), ports),
    "protocol": protocols,
}
_CONDITIONS = (*_PARSERS, "start", "end")
_LIKE_A_CONDITION = r"(?<!re)port|proto|time|date|duration|src|dst|addr|^(from|to|until)$"
_WILDCARDS = ("", "*", "-", "any")
_YES, _NO = ("1", "1.0", "true", "yes"), ("0", "0.0", "false", "no")
_NORMAL, _NAMELESS = ("normal", "benign", *_NO), ("attack", "anomaly", "anomalous", "malicious", *_YES)

log = logging.getLogger(__name__)


def read_rules(path: Path) -> Rules:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            text = io.TextIOWrapper(stream, "utf-8-sig").read(MAX_CHARACTERS + 1)
        if len(text) > MAX_CHARACTERS or text.count("\n") > MAX_LINES:
            raise InputError(f"it has over {MAX_LINES:,} lines or {MAX_CHARACTERS:,} characters")
        return _Reader(text.rstrip("\x1a").split("\n")).rules()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from error
    except (InputError, OSError, EOFError, zlib.error, csv.Error) as error:
        raise InputError(f"cannot read the labels in {path}: {getattr(error, 'strerror', None) or error}") from error


def _letters(heading: str) -> str:
    return re.sub(r"[^a-z]", "", folded(heading))


def _meaning(heading: str) -> str:
    return next((name for name, pattern in _HEADINGS.items() if re.fullmatch(pattern, _letters(heading))), "")


def _parsed[T](parser: Callable[[str], T], column: str, text: str) -> T:
    try:
        return parser(unicodedata.normalize("NFKC", text))
    except ValueError as error:
        raise InputError(f"{column.replace('_', ' ')} is {text[:50]!r}, which is {error}") from error


def _is_address_or_date(text: str) -> bool:
    with suppress(ValueError):
        return bool(networks(text))
    return re.match(r"1\d{9}\b|\d{4}-\d\d-\d\d", text) is not None


class _Reader:
    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        self._header_line, self._separator, self._headings = self._find_header()
        self._meanings = [_meaning(heading) for heading in self._headings]
        self._is_mawilab = mawilab.is_header([_letters(heading) for heading in self._headings])
        self._uses_local_time = False

    def rules(self) -> Rules:
        if not self._is_mawilab:
            self._check_headings()
        rules = []
        for number, fields in self._rows():
            try:
                rules.append(self._mawilab_rule(fields) if self._is_mawilab else self._rule(fields))
            except InputError as error:
                raise InputError(f"line {number}: {error}") from error
        if not rules:
            raise InputError("it has no lines below its header")
        if self._uses_local_time:
            log.warning("times in the labels that name no zone are taken as this machine's; add Z if they are UTC")
        if self._is_mawilab:
            return Rules(mawilab.by_precedence(rules), is_mawilab=True)
        return Rules(sorted(rules, key=lambda rule: rule.verdict != Verdict.ATTACK))

    def _find_header(self) -> tuple[int, str, list[str]]:
        """The line that names the most columns, if one of them is a condition."""
        best, most = None, 0
        for number, line in enumerate(self._lines[:_MAX_LINES_BEFORE_HEADER], 1):
            for separator in _SEPARATORS:
                headings = [field.strip() for field in next(csv.reader([line], delimiter=separator), [])]
                meanings = set(map(_meaning, headings)) - {""}
                if meanings.intersection(_CONDITIONS) and len(meanings) > most:
                    best, most = (number, separator, headings), len(meanings)
        if best is None:
            raise InputError("found no header that names a column such as source, target, host, port, start or end")
        return best

    def _check_headings(self) -> None:
        for heading, meaning in zip(self._headings, self._meanings, strict=True):
            if meaning and self._meanings.count(meaning) > 1:
                raise InputError(f"two columns give the {meaning.replace('_', ' ')}")
            if not meaning and re.search(_LIKE_A_CONDITION, _letters(heading)):
                raise _unknown_column(heading)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each line is read alone, so that a stray quote cannot swallow the next."""
        for number, line in enumerate(self._lines[self._header_line :], self._header_line + 1):
            if line.lstrip().startswith(("# ", "##", "```")) or not line.strip(f' "-:#{_SEPARATORS}'):
                continue
            reader = csv.reader([line.rstrip(" ")], delimiter=self._separator, skipinitialspace=True, strict=True)
            try:
                fields = [field.strip() for field in next(reader)]
            except csv.Error as error:
                raise InputError(f"line {number} has a quote that is misplaced, or not closed on it") from error
            if fields != self._headings:
                yield number, fields

    def _cells(self, fields: Sequence[str], meanings: Sequence[str]) -> Cells:
        cells = zip(meanings, fields, strict=False)
        return {meaning: text for meaning, text in cells if meaning and text.lower() not in _WILDCARDS}

    def _conditions(self, cells: Cells) -> dict[str, Any]:
        conditions = {name: _parsed(parser, name, cells[name]) for name, parser in _PARSERS.items() if name in cells}
        for name in cells.keys() & {"start", "end"}:
            conditions[name], is_local = _parsed(moment, name, cells[name])
            self._uses_local_time |= is_local
        return conditions

    def _rule(self, fields: Sequence[str]) -> Rule:
        named = max(place for place, heading in enumerate(self._headings, 1) if heading)
        if len(fields) < named or any(fields[named:]):
            raise InputError(f"it has {len(fields)} fields, and the header has {named}")
        for heading, meaning, text in zip(self._headings, self._meanings, fields, strict=False):
            if not meaning and _is_address_or_date(text):
                raise _unknown_column(heading)
        cells = self._cells(fields, self._meanings)
        if not (conditions := self._conditions(cells)):
            raise InputError("it names no host, port, protocol or time; to match all of IPv4, give the host 0.0.0.0/0")
        rule = Rule(*self._verdict(cells), **conditions)
        if rule.end < rule.start:
            raise InputError("it ends before it starts")
        return rule

    def _verdict(self, cells: Cells) -> tuple[Verdict, str]:
        """A file with no column for labels lists attacks."""
        words = [_checked_name(cells[name]) for name in ("name", "label") if name in cells]
        flag = folded(cells.get("is_attack", ""))
        if "is_attack" in self._meanings and flag not in (*_YES, *_NO):
            raise InputError(f"is_attack is {flag[:50]!r}; it must be 1 or 0")
        if not words and not flag and {"name", "label"} & set(self._meanings):
            raise InputError("its label is empty")
        says_normal = flag in _NO or any(folded(word) in _NORMAL for word in words)
        if says_normal and (flag in _YES or any(folded(word) in _NAMELESS for word in words)):
            raise InputError("it is labelled both normal and an attack")
        if says_normal:
            return Verdict.NORMAL, ""
        return Verdict.ATTACK, next((word for word in words if folded(word) not in _NAMELESS), "")

    def _mawilab_rule(self, fields: Sequence[str]) -> Rule:
        named = mawilab.named_fields(fields, [_letters(heading) for heading in self._headings])
        conditions = self._conditions(self._cells(list(named.values()), list(map(_meaning, named))))
        return mawilab.rule_of(named, _checked_name(named["taxonomy"]), conditions)


def _unknown_column(heading: str) -> InputError:
    known = ", ".join(_CONDITIONS)
    return InputError(f"cannot tell what the column {heading[:50]!r} means; remove it, or name it one of {known}")


def _checked_name(text: str) -> str:
    if len(text) > MAX_NAME:
        raise InputError(f"the label is over {MAX_NAME} characters long")
    if any(unicodedata.category(character) == "Cc" for character in text):
        raise InputError(f"the label {text[:50]!r} has a control character")
    if re.fullmatch(r"[+-]?\d+(\.\d*)?", text) and folded(text) not in (*_YES, *_NO):
        raise InputError(f"the label {text} is unclear; write 0 for normal and 1 for an attack, or a name")
    return text
