import gzip
import json

import pyarrow as pa
import pyarrow.parquet
import pytest

from nidsmon import InputError
from nidsmon.schemas import table_files
from nidsmon.schemas.columns import load_schema
from nidsmon.schemas.table_files import MAX_LINE_CHARACTERS
from nidsmon.schemas.table_labels import find_labels
from nidsmon.schemas.tables import read_table

SCHEMA = load_schema("nsl-kdd")
ROWS = [
    dict.fromkeys(SCHEMA.columns, 0) | dict(zip(SCHEMA.columns, start, strict=False)) | {"serror_rate": rate}
    for start, rate in [
        ((3, "tcp", "X11", "SF", 12345), 0.25),
        ((0, "udp", "private", "S0"), 1),
        ((7, "icmp", "eco_i", "SF"), 0),
    ]
]
LABELS, IS_ATTACK = ["normal", "neptune", "normal"], [False, True, False]
HEADER = ",".join([*SCHEMA.columns, "label", "difficulty"]) + "\n"
BODY = "".join(",".join(map(str, [*row.values(), label, 20])) + "\n" for row, label in zip(ROWS, LABELS, strict=True))


def attack_labels(table, schema):
    labels = find_labels(table, schema)
    return labels and labels.attacks(table)


def each_line(text, change):
    return "".join(change(line) + "\n" for line in text.splitlines())


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return pa.concat_tables(read_table(tmp_path / name, SCHEMA))

    return read


def assert_is_the_sample(table):
    assert table.select(list(SCHEMA.columns)).to_pylist() == ROWS
    assert attack_labels(table, SCHEMA).to_pylist() == IS_ATTACK


SPELLINGS = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\x1a",
    "old mac": lambda text: text.replace("\n", "\r"),
    "no final newline": str.rstrip,
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "spaces": lambda text: text.replace(",", " "),
    "decimal commas": lambda text: "sep=;\n" + text.replace(",", ";").replace(".", ","),
    "padded": lambda text: text.replace(",", " , "),
    "quoted": lambda text: each_line(text, lambda line: '"' + line.replace(",", '","') + '"'),
    "upper case": str.upper,
    "title": lambda text: "Export of Monday, 3 rows\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n" + "," * 42 + "\n"),
    "comments": lambda text: "# mine\n" + text + "% end\n#" + BODY.splitlines()[0],
    "fenced": lambda text: f"```csv\n{text}```\n",
    "trailing separators": lambda text: text.replace("\n", ",,\n"),
    "full stops": lambda text: text.replace("normal", "normal.").replace("tcp", "tcp."),
    "full width": lambda text: text.replace("tcp", "\uff54\uff43\uff50"),
    "python bytes": lambda text: text.replace("normal", "b'normal'").replace("X11", "b'X11'"),
    "exponents": lambda text: text.replace("12345", "1.2345E+04"),
}


@pytest.mark.parametrize("header", ["", HEADER], ids=["bare", "header"])
@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings(read, header, spell):
    assert_is_the_sample(read(spell(header + BODY)))


LAYOUTS = {
    "reordered": each_line(HEADER + BODY, lambda line: ",".join(line.split(",")[::-1])),
    "index": "," + HEADER + each_line(BODY, lambda line: "5," + line),
    "headings in words": HEADER.replace("_", " ").title() + BODY,
    "commented header": "#" + HEADER + BODY,
    "header repeated": HEADER + BODY.replace("\n", "\n" + HEADER),
    "dashes for units": HEADER + "-," * 42 + "-\n" + BODY,
    "units": HEADER + "s,,,,bytes" + "," * 38 + "\n" + BODY,
    "numbered columns": ",".join(map(str, range(43))) + "\n" + BODY,
    "arff": "@relation 'mine'\n@attribute 'duration' real\n@data\n" + BODY.replace(",20\n", "\n"),
    "note of two lines": HEADER + BODY.replace(",20\n", ',"one\ntwo"\n', 1),
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(read, text):
    assert_is_the_sample(read(text))


def test_other_formats(read):
    rows, parquet = [row | {"class": label} for row, label in zip(ROWS, LABELS, strict=True)], pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), parquet)
    lines = "\n".join(map(json.dumps, rows)).encode()
    assert_is_the_sample(read(parquet.getvalue().to_pybytes(), "table.parquet"))
    assert_is_the_sample(read(lines, "table.jsonl"))
    assert_is_the_sample(read(gzip.compress(lines), "table.jsonl.gz"))
    assert_is_the_sample(read(gzip.compress(BODY.encode()), "table.txt.gz"))


@pytest.mark.parametrize("missing", ["", "?", "NaN", "n/a", "#N/A"])
@pytest.mark.parametrize("header", ["", HEADER], ids=["bare", "header"])
def test_a_missing_value_is_null_and_its_row_stays(read, header, missing):
    assert read(header + missing + BODY[1:])["duration"].to_pylist() == [None, 0, 7]


def test_unknown_categories_and_other_columns_pass_through(read):
    table = read(HEADER.replace("difficulty", "My Note") + BODY.replace("X11", "quic"))
    assert (table["service"][0].as_py(), table["My Note"].to_pylist()) == ("quic", ["20"] * 3)


REFUSALS = [
    ("", "found no table with nsl-kdd's 41 columns"),
    (HEADER, "has no rows"),
    (HEADER + "\n\n", "has no rows"),
    (BODY.replace("12345", "about 5"), "row 1: src_bytes is 'about 5', which is not a number"),
    (BODY + "#DIV/0!" + BODY[1:], "row 4: duration is '#DIV/0!', which is not a number"),
    (BODY.replace("12345", '"12,345"'), "'12,345', which is ambiguous"),
    (BODY.replace("12345", "12.345"), "'12.345', which is ambiguous"),
    (HEADER + "\n" + BODY + "1,tcp\n", "line 6 has 2 fields, not 43"),
    ("0,tcp,http\n" + BODY, "line 1 starts like a row, but breaks off"),
    (BODY.replace("\n", ",1\n"), "line 1 has 44 fields"),
    (BODY.replace("neptune,20", 'neptune,"20'), "line 2 opens a quote that is never closed"),
    (HEADER.replace("src_bytes", "sent") + BODY, "lacks nsl-kdd's columns src_bytes"),
    (HEADER.replace("difficulty", "Count") + BODY, "two columns named count"),
    (BODY.encode("utf-16"), "is not UTF-8 text"),
    (BODY + "0" * (MAX_LINE_CHARACTERS + 1), "a line is longer than 65,536 characters"),
]


@pytest.mark.parametrize(("content", "cause"), REFUSALS, ids=[cause for _, cause in REFUSALS])
def test_a_refusal_names_the_file_and_the_cause(read, content, cause):
    with pytest.raises(InputError, match=f"table.csv.*{cause}"):
        read(content)


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl", "a.csv.gz"])
def test_a_file_that_is_not_what_its_name_says_is_refused(read, name):
    with pytest.raises(InputError, match=f"cannot read .*{name}"):
        read(BODY, name)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        next(read_table(tmp_path / "absent.csv", SCHEMA))


def test_the_longest_line(read):
    assert_is_the_sample(read("x" * MAX_LINE_CHARACTERS + "\n" + BODY))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(table_files, "MAX_LINES_BEFORE_TABLE", 1)
    monkeypatch.setattr(table_files, "_BLOCK_CHARACTERS", 100)


def test_chunks_keep_rows_and_their_numbers(read, small_blocks):
    assert_is_the_sample(read(HEADER + BODY + "\n" * 400))
    assert_is_the_sample(read(HEADER + BODY.replace(",20\n", ',"one\ntwo\nthree"\n')))
    with pytest.raises(InputError, match="row 7: src_bytes"):
        read(HEADER + BODY * 2 + BODY.replace("12345", "many"))
    with pytest.raises(InputError, match="line 8 has 2 fields"):
        read(HEADER + BODY * 2 + "1,tcp\n")


def test_json_lines_come_in_chunks_of_one_type(read, small_blocks):
    rows = [ROWS[0] | {"note": None, "weight": 1}, ROWS[1] | {"note": "late", "weight": 0.5}, ROWS[2]]
    table = read("\ufeff" + "\n\n".join(map(json.dumps, rows)), "table.jsonl")
    assert table["note"].num_chunks == 3
    assert (table["note"].to_pylist(), table["weight"].to_pylist()) == ([None, "late", None], [1, 0.5, None])


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"Class": ["Normal", "anomaly", ""]}, [False, True, None]),
        ({"label": ["BENIGN", "DoS"]}, [False, True]),
        ({"label": [0, 1]}, [False, True]),
        ({"label": ["0.00", "1.00"]}, [False, True]),
        ({"attack": [False, True]}, [False, True]),
        ({"attack": ["no", "yes"]}, [False, True]),
        ({"label": ["smurf", "back"]}, [True, True]),
        ({"kind": ["normal.", "smurf."]}, [False, True]),
        ({"kind": pa.array(["normal", "smurf"]).dictionary_encode()}, [False, True]),
        ({"label": [21, 18], "kind": ["normal", "smurf"]}, [False, True]),
        ({"label": ["", ""]}, None),
        ({"note": ["a", "b"]}, None),
    ],
)
def test_labels(columns, expected):
    labels = attack_labels(pa.table(columns), SCHEMA)
    assert (labels and labels.to_pylist()) == expected


@pytest.mark.parametrize("codes", [[1, -1], [0, 11]])
def test_labels_that_are_codes_are_not_guessed_at(codes):
    with pytest.raises(InputError, match=f"label holds {codes[1]}, so it is unclear which rows are normal"):
        attack_labels(pa.table({"label": codes}), SCHEMA)


@pytest.mark.parametrize(
    ("name", "rows", "normal"),
    [("KDDTest+.txt.gz", 22_544, 9_711), ("KDDTest-21.arff.gz", 11_850, 2_152), ("KDDTrain+.txt.gz", 125_973, 67_343)],
)
def test_published_tables(shared, name, rows, normal):
    table = pa.concat_tables(read_table(shared / "datasets/nsl-kdd" / name, SCHEMA))
    assert (len(table), attack_labels(table, SCHEMA).to_pylist().count(False)) == (rows, normal)
    for column in SCHEMA.columns.values():
        assert table[column.name].null_count == 0
        assert not column.vocabulary or set(table[column.name].unique().to_pylist()) <= set(column.vocabulary)
