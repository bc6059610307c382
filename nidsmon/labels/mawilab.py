"""MAWILab's `anomalous_suspicious.csv`, read the way that the study's program, FlowDataGen, joins it to flows."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from nidsmon.errors import InputError
from nidsmon.labels.rules import Rule, Verdict, folded

DETAILS = ("taxonomy", "category", "heuristic", "distance", "label")
_NEEDED = {"srcip", "srcport", "dstip", "dstport", "taxonomy", "label"}
_ANOMALOUS, _HARMLESS = ("anomalous", "suspicious"), ("notice", "benign")
_CATEGORIES = {  # By the taxonomy's prefix. The first that fits counts.
    "HTTP": ("alphflHTTP", "ptmpHTTP", "mptpHTTP", "ptmplaHTTP", "mptplaHTTP"),
    "Multi Points": ("ptmp", "mptp", "mptmp"),
    "Alpha flow": ("alphfl", "malphfl", "salphfl", "point_to_point", "heavy_hitter"),
    "IPv6 tunneling": ("ipv4gretun", "ipv46tun"),
    "Port scan": ("posca", "ptpposca"),
    "Network scan": ("ntsc", "dntsc", "sntsc"),
    "DoS": ("DoS", "DDoS", "distributed_dos", "ptpDoS", "sptpDoS", "rflat"),
    "other": ("ttl_error", "hostout", "netout", "icmp_error"),
}


def is_header(headings: Sequence[str]) -> bool:
    return _NEEDED.issubset(headings)


def named_fields(fields: Sequence[str], headings: Sequence[str]) -> dict[str, str]:
    """Published lines lack a field after the taxonomy, so that their label comes under `nbDetectors`."""
    named = dict(zip_longest(headings, fields, fillvalue=""))
    named["label"] = folded(named["label"] or named.get("nbdetectors", ""))
    if any(fields[len(headings) :]) or len(fields) < len(headings) - 1:
        raise InputError(f"it has {len(fields)} fields, and the header has {len(headings)}")
    if named["label"] not in (*_ANOMALOUS, *_HARMLESS):
        raise InputError(f"the label is {named['label'][:50]!r}, not anomalous, suspicious, notice or benign")
    return named


def rule_of(named: Mapping[str, str], taxonomy: str, conditions: Mapping[str, Any]) -> Rule:
    label = named["label"]
    if label in _HARMLESS or not conditions:
        return Rule(Verdict.NORMAL)
    category = next((name for name, prefixes in _CATEGORIES.items() if taxonomy.startswith(prefixes)), "Unknown")
    values = taxonomy, category, named.get("heuristic", ""), named.get("distance", ""), label
    verdict = Verdict.ATTACK if len(conditions) > 1 else Verdict.UNSURE
    return Rule(verdict, taxonomy, **conditions, details=dict(zip(DETAILS, values, strict=True)))


def by_precedence(rules: Sequence[Rule]) -> list[Rule]:
    """The line with the most fields wins, then that with the weightier ones, then the earlier."""

    def weight(rule: Rule) -> tuple[int, ...]:
        given = [bool(field) for field in (rule.target, rule.source, rule.target_port, rule.source_port)]
        return sum(given), *given

    return sorted((rule for rule in rules if rule.verdict != Verdict.NORMAL), key=weight, reverse=True)
