import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nidsmon import InputError
from nidsmon.schemas import table_files
from nidsmon.schemas.columns import load_schema
from nidsmon.schemas.recognition import columns_to_learn, recognise
from nidsmon.training.rows import read_rows
from tests.tables import FORMS, TableForm, is_attack, made_up_rows

MAWILAB = "pro,packets,bytes,durat,status\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """The schema that the text shows, its complete rows, and which of them are attacks."""
    folder = tmp_path_factory.mktemp("forms")

    def read(text, schema=None, name="table.txt"):
        (folder / name).write_bytes(text.encode())
        columns = columns_to_learn([folder / name], load_schema(schema or recognise([folder / name])))
        rows = read_rows([folder / name], columns, needs_labels=False)
        return columns.name, rows.table.to_pylist(), rows.is_attack.tolist()

    return read


def expected(form, rows):
    names = [name for name in load_schema(form.schema).columns if name not in form.lacks]
    attacks = [form.has_labels and is_attack(number) for number in range(len(rows))]
    return form.schema, [{name: row[name] for name in names} for row in rows], attacks


SPELLINGS = {
    "plain": lambda text, mark: text,
    "windows": lambda text, mark: "\ufeff" + text.replace("\n", "\r\n"),
    "padded": lambda text, mark: text.replace(mark, f"{mark} "),
    "title": lambda text, mark: "Export 2024 01 05 12 30\n\n" + text if text[0].isalpha() else "Export\n" + text,
    "trailing separators": lambda text, mark: text if "@" in text else text.replace("\n", f"{mark}\n"),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_shows_its_schema_and_gives_its_columns_and_labels(read, form, spell):
    rows = made_up_rows(form.schema)
    assert read(spell(form.text(rows), form.separator)) == expected(form, rows)


@given(form=st.sampled_from(list(FORMS.values())), block=st.integers(200, 3000), seed=st.integers(0, 99))
def test_where_blocks_end_changes_nothing(read, form, block, seed):
    rows = made_up_rows(form.schema, 20, seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table_files, "_BLOCK_CHARACTERS", block)
        patch.setattr(table_files, "MAX_LINES_BEFORE_TABLE", form.header.count("\n") + 2)
        assert read(form.text(rows), form.schema) == expected(form, rows)


def test_files_that_were_joined_repeat_their_header_and_byte_order_mark(read):
    form, rows = FORMS["unsw partition"], made_up_rows("unsw-nb15", 4)
    assert read(("\ufeff" + form.text(rows)) * 2) == expected(form, rows * 2)


def test_raw_unsw_has_blanks_for_zeros_a_dash_for_a_service_and_no_rate(read):
    row = made_up_rows("unsw-nb15", 1)[0] | {"service": "-", "ct_ftp_cmd": " ", "is_ftp_login": "", "dur": 0}
    (result,) = read(FORMS["unsw raw"].text([row]))[1]
    assert [result[name] for name in ("service", "ct_ftp_cmd", "is_ftp_login", "rate")] == ["-", 0, 0, 0]


def test_hexadecimal_ports_and_negative_numbers(read):
    rows = [
        row | {"tcp_sport": port, "ip_len": "-0.125"}
        for row, port in zip(made_up_rows("trabid"), ["0xC0a8", "1.0"], strict=False)
    ]
    assert [(row["tcp_sport"], row["ip_len"]) for row in read(FORMS["trabid"].text(rows))[1]] == [
        (49320, -0.125),
        (1, -0.125),
    ]


@pytest.mark.parametrize(
    ("values", "meant"),
    [(["1.250", "3"], [1.25, 3]), (["1,250", "0,5"], [1.25, 0.5]), (["1,250", "3"], None), (["1.250", "0,5"], None)],
)
def test_a_mark_is_decimal_only_if_the_column_shows_it(read, values, meant):
    text = MAWILAB.replace(",", ";") + "".join(f"6.0;1;40;{value};normal\n" for value in values)
    if meant is None:
        with pytest.raises(InputError, match=r"row 1: durat is '1.250', which is ambiguous"):
            read(text)
    else:
        assert [(row["pro"], row["durat"]) for row in read(text)[1]] == [("6", value) for value in meant]


def test_kyotos_codes(read):
    def labelled(*codes):
        return FORMS["kyoto"].text([made_up_rows("kyoto", 1)[0] | {"label": code} for code in codes])

    assert read(labelled(1, -1, -2, "1.0", "+1", "\N{MINUS SIGN}1"))[2] == [False, True, True, False, False, True]
    with pytest.raises(InputError, match=r"holds 0, so it is unclear.* 1 for normal and -1 for attack"):
        read(labelled(1, 0))


def test_rows_with_gaps_and_unsure_rows_are_left_out_and_counted(read, caplog):
    text = "6,,,0.0,normal\n6,1,40,0,unsure\n6,1,41,0,anomaly\n6,1,inf,0,normal\n6,1,42,0,\n6,1,43,0,normal\n"
    for header in ("", MAWILAB):
        caplog.clear()
        _, rows, attacks = read(header + text)
        assert ([row["bytes"] for row in rows], attacks) == ([41, 43], [True, False])
        assert "left out 3 rows with missing values, in bytes, packets, the label" in caplog.messages[0]
        assert "left out 1 row labelled unsure" in caplog.messages[1]


def test_a_label_column_that_shows_itself_late_labels_the_early_rows_too(read, monkeypatch):
    monkeypatch.setattr(table_files, "MAX_LINES_BEFORE_TABLE", 1)
    monkeypatch.setattr(table_files, "_BLOCK_CHARACTERS", 20)
    text = MAWILAB.replace("status", "verdict") + "6,1,40,0,anomaly\n" * 9 + "6,1,40,0,normal\n"
    assert read(text)[2] == [True] * 9 + [False]


def test_the_header_of_another_table_as_wide_is_not_passed_over(read):
    names, rows = list(load_schema("unsw-nb15").columns), made_up_rows("unsw-nb15")
    with pytest.raises(InputError, match="the header in line 1 names too few of nsl-kdd's columns"):
        read(TableForm("unsw-nb15", names, ",".join(names) + "\n").text(rows), "nsl-kdd")
    assert read("V1,V2,V3,V4,V5\n6,1,40,0,normal\n")[2] == [False]


def test_a_line_break_in_the_first_row(read):
    form, rows = FORMS["nsl-kdd"], made_up_rows("nsl-kdd")
    assert read(form.text([rows[0] | {"service": '"a\nb"'}, *rows[1:]]))[1][0]["service"] == "a\nb"


def test_json_lines_may_hold_pythons_nan_and_a_fault_names_its_line(read):
    rows = [{"pro": 6, "packets": 1, "bytes": size, "durat": 0} for size in (40, float("nan"))]
    text = "".join(json.dumps(row) + "\n" for row in rows)
    assert read(text, name="t.jsonl")[1] == [rows[0] | {"pro": "6"}]
    with pytest.raises(InputError, match="line 3 is not a JSON object"):
        read(text + "[1]\n", name="t.jsonl")


@pytest.mark.parametrize(
    ("text", "schema", "cause"),
    [
        ("6,1,40,0\n17,1,80,0\n", None, "could be mawilab, but does not show it for certain; add --schema"),
        ("name,age\nAda,36\n", None, "found no table of nsl-kdd, unsw-nb15"),
        ("\n", None, "it is empty"),
        ("anomalyID, srcIP\n0,192.0.2.1\n", None, "label files, not a table"),
        ("bytes,n,protocol number,time\n40,1,6,0\n", "mawilab", "the header in line 1 names too few"),
        ("pro,packets,bytes,status\n6,1,40,normal\n", None, "lacks mawilab's columns durat"),
        (MAWILAB + "6,1,40,0,normal\n6,1,40\n", None, "line 3 has 3 fields, not 5"),
        (FORMS["kyoto"].text(made_up_rows("kyoto")), "trabid", "found no table with trabid's 50 columns"),
        (FORMS["nsl-kdd"].text(made_up_rows("nsl-kdd")), "unsw-nb15", "without a header has 45 or 46 to 49"),
        (FORMS["trabid, 43"].text(made_up_rows("trabid")).split("@DATA\n")[1], "trabid", "line 1 has 44 fields"),
    ],
    ids=range(10),
)
def test_refusals(read, text, schema, cause):
    with pytest.raises(InputError, match=cause):
        read(text, schema)


def test_archives_pipes_and_mixed_tables_are_refused(tmp_path):
    for name in ("kyoto", "trabid"):
        (tmp_path / name).write_text(FORMS[name].text(made_up_rows(name)))
    os.mkfifo(tmp_path / "pipe")
    for names, cause in [
        (["200611.zip"], "unpack it"),
        (["pipe"], "is a pipe"),
        (["kyoto", "trabid"], "tables differ"),
    ]:
        with pytest.raises(InputError, match=cause):
            recognise([tmp_path / name for name in names])
