"""Made-up rows of every published table, and the text of each form that they circulate in."""

import random
from dataclasses import dataclass

from nidsmon.schemas.columns import load_schema
from nidsmon.schemas.layouts import load_layouts

TRABID_43 = [
    name for place, name in enumerate(load_schema("trabid").columns, 1) if place not in (1, 4, 5, 7, 16, 26, 39)
]
_RAW_HEADINGS = {
    "smean": "smeansz",
    "sinpkt": "Sintpkt",
    "ct_src_ltm": "ct_src_ ltm",
    "response_body_len": "res_bdy_len",
}
_LABELS = {  # Of a normal row, and of an attack.
    "nsl-kdd": ({"label": "normal", "difficulty": 21}, {"label": "smurf", "difficulty": 3}),
    "unsw-nb15": ({"label": 0, "attack_cat": ""}, {"label": 1, "attack_cat": " Fuzzers"}),
    "kyoto": ({"label": 1, "ids_detection": 0}, {"label": -2, "ids_detection": "1-2-3(1),4-5-6(2)"}),
    "trabid": ({"class": "normal"}, {"class": "attack"}),
    "mawilab": ({"status": "normal"}, {"status": "anomaly", "taxonomy": "ntscSYN", "label": "suspicious"}),
}
_OTHERS = {"sport": "0xc0a8", "dsport": "-", "srcip": "192.0.2.1", "sIP": "192.0.2.1", "flags": " S  A   "}


def is_attack(number):
    return number % 4 == 1


def made_up_rows(schema, count=12, seed=0):
    chance, rows = random.Random(seed), []

    def value(column):
        if column.type == "category":
            return chance.choice(column.vocabulary[:3])
        return chance.randint(0, 1 if column.type == "flag" else 1500) if column.is_whole else chance.randint(1, 4) / 4

    for number in range(count):
        row = {name: value(column) for name, column in load_schema(schema).columns.items()}
        if schema == "unsw-nb15":
            row["rate"] = (row["spkts"] + row["dpkts"] - 1) / row["dur"]
        rows.append(_OTHERS | row | {"id": number + 1} | _LABELS[schema][is_attack(number)])
    return rows


@dataclass(frozen=True)
class TableForm:
    schema: str
    fields: list[str]
    header: str = ""
    separator: str = ","
    lacks: tuple[str, ...] = ()
    has_labels: bool = True

    def text(self, rows):
        return self.header + "".join(self._line(row) for row in rows)

    def _line(self, row):
        fields = self.fields[:24] if row.get("status") == "normal" else self.fields
        return self.separator.join(str(row.get(name, 7)) for name in fields) + "\n"


def _fields(schema, form=0):
    return list(load_layouts(schema).forms[form].fields)


def _header(names, separator=","):
    return separator.join(names) + "\n"


def _arff(names):
    attributes = "".join(f"@ATTRIBUTE '{name}' numeric\n" for name in names)
    return f"% Made up\n@RELATION packets\n\n{attributes}@ATTRIBUTE class {{normal, attack}}\n\n@DATA\n"


_RAW, _FLOWS, _TRABID = _fields("unsw-nb15", 1), _fields("mawilab", 1), _fields("trabid")
_FLOWS_31 = [*_FLOWS[:4], "proto", *_FLOWS[5:23], "class", "taxonomy", "label", "heuristic", "distance", "nbDetectors"]
_MISALIGNED = [*_FLOWS[:23], "Records", "%Records", "class", "taxonomy", "label", "heuristic", "distance", "detectors"]
FORMS = {
    "nsl-kdd": TableForm("nsl-kdd", _fields("nsl-kdd")),
    "kdd99": TableForm("nsl-kdd", _fields("nsl-kdd")[:42]),
    "unsw partition": TableForm("unsw-nb15", _fields("unsw-nb15"), _header(_fields("unsw-nb15"))),
    "unsw partition, bare": TableForm("unsw-nb15", _fields("unsw-nb15")),
    "unsw raw": TableForm("unsw-nb15", _RAW),
    "unsw raw, header": TableForm("unsw-nb15", _RAW, _header(_RAW_HEADINGS.get(name, name) for name in _RAW)),
    "unsw raw, 48": TableForm("unsw-nb15", _RAW[:48]),
    "unsw raw, 46": TableForm("unsw-nb15", _RAW[:46], lacks=("ct_dst_src_ltm",), has_labels=False),
    "kyoto": TableForm("kyoto", _fields("kyoto"), separator="\t"),
    "kyoto, header": TableForm("kyoto", _fields("kyoto"), _header(_fields("kyoto"), "\t").upper(), "\t"),
    "kyoto, first release": TableForm("kyoto", [*_fields("kyoto")[:23], "duration"], "", "\t", ("protocol",)),
    "trabid": TableForm("trabid", _TRABID, _arff(_TRABID[:-1])),
    "trabid, bare": TableForm("trabid", _TRABID),
    "trabid, 43": TableForm("trabid", [*TRABID_43, "class"], _arff(TRABID_43), ",", (*{*_TRABID[:-1]} - {*TRABID_43},)),
    "mawilab": TableForm("mawilab", _fields("mawilab"), _header(_fields("mawilab"))),
    "mawilab, bare": TableForm("mawilab", _fields("mawilab")),
    "mawilab flows": TableForm("mawilab", _FLOWS, _header(_FLOWS)),
    "mawilab flows, bare": TableForm("mawilab", _FLOWS),
    "mawilab flows, other names": TableForm("mawilab", _FLOWS, _header(_FLOWS_31)),
    "mawilab flows, misaligned": TableForm("mawilab", _FLOWS, _header(_MISALIGNED)),
}


def write_table(path, form, rows):
    path.write_text(FORMS[form].text(rows))
    return path
