"""Tables as people save them: the clean file's result, or a message that names the cause."""

import csv
import gzip
import io
import json
import math
import zipfile
from contextlib import suppress

import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from arena.core.errors import InputError
from arena.core.writing import replacing, write_table
from arena.inputs import files
from arena.inputs.json_tables import flat_lines
from arena.inputs.prompts import load_prompts
from arena.inputs.reading import Reading
from arena.inputs.tables import read_table
from arena.inputs.values import text_of
from arena.jobs import sources

CLEAN = "id,model,score\n007,NA,1.5\n007,Café,-2\n8,NA,1200.25\n"
reusing_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
# As `text_of` leaves them. In TSV, a cell with both a tab and a line break looks like two rows.
words = st.text(st.sampled_from("ab1 0,;\t|\"'=-+@.é漢#\n"), min_size=1).filter(
    lambda text: text == text_of(text) and not ("\t" in text and "\n" in text)
)


def table_in(source, kind="source"):
    return read_table(source, Reading(), kind, embedded="skip")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("cp1252"),
        gzip.compress(CLEAN.encode()),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ", ").replace("Café", '"Café"'),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";").replace("1200.25", "1.200,25").replace("1.5", "1,5"),
        "Results, March\n\n" + CLEAN,
        CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("id,model,score", " ID , Model,SCORE "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n8", "\nid,model,score\n8"),
        CLEAN.replace("1200.25", '"1,200.25"').replace("-2", "\u22122"),
        CLEAN + ",Total,1199.75\n",
    ],
    ids=lambda _: "",
)
def test_saved_forms_read_as_the_clean_one(tree, saved):
    scores = sources.load(tree({"s.csv": saved}) / "s.csv").scores
    assert scores.values.tolist() == [["007", "NA", 1.5], ["007", "Café", -2], ["8", "NA", 1200.25]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "id,prompt\n", "but no rows"),
        ("t.csv", 'id,prompt\n1,"a cat\n2,a dog\n', "row 2: a quotation mark"),
        ("t.csv", "id,prompt\n1,a cat\n2,red, round\n", "row 3 has 3 cells"),
        ("t.jsonl", '{"id": 1}\n{"id": 2', "line 2"),
        ("t.jsonl", '{"id": 1}\n\n"text"', "line 3 is unlike"),
        ("t.json", "[" * 70 + "]" * 70, "64 levels"),
        ("t.json", "[" * 100_000, "64 levels"),
        ("t.json", json.dumps([{f"k{n}": 1} for n in range(5000)]), "4,096 columns"),
        ("t.csv", "id,prompt" + ",x" * 5000 + "\n1,a", "4,096 columns"),
        ("t.html", "<table><tr>" + "<td colspan=1000>a" * 9, "4,096 columns"),
        ("t.html", "<div>" * 5000 + "<table><tr><td>a", "levels deep"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:30], "damaged gzip"),
        ("t.xlsx", CLEAN, "not a readable xlsx"),
        ("t.xls", b"\xd0\xcf\x11\xe0" + bytes(50), "old or a locked"),
        ("t.parquet", CLEAN, "not readable as Parquet"),
        ("t.csv", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9", "git lfs"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_refusals(tree, name, content, message):
    with pytest.raises(InputError, match=message):
        table_in(tree({name: content}) / name)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("un château près de la forêt", "cp1252"),
        ("a “naïve” café", "cp1252"),
        ("un modèle à côté d'une fenêtre", "cp1252"),
        ("ein Bär läuft über die Straße", "cp1252"),
        ("un niño con una piñata", "cp1252"),
        ("kočka sedí na dřevěném stole", "cp1250"),
        ("żółta łódź na jeziorze", "cp1250"),
        ("кот сидит на столе", "cp1251"),
        ("μια γάτα στο τραπέζι", "cp1253"),
        ("一隻貓坐在桌子上", "cp950"),
        ("一只猫坐在桌子上", "gbk"),
        ("猫がテーブルの上に座っている", "cp932"),
        ("탁자 위의 고양이 똠방각하", "cp949"),
    ],
)
def test_a_code_page_is_read_and_announced(tree, caplog, text, encoding):
    path = tree({"p.csv": f"id,prompt\r\n1,{text}\r\n2,a dog".encode(encoding)}) / "p.csv"
    assert table_in(path).texts("prompt") == [text, "a dog"]
    assert "save it as UTF-8" in caplog.text


@given(
    st.sampled_from(["", "BMW ", "ID3 ", '<meta charset="cp1251">']), st.text("a é\x1b\x01漢🥇+-~{")
)
def test_utf8_is_always_read_as_utf8(start, text):
    assert files.decode((start + text).encode(), "f") == start + text


def test_a_long_cell_is_read_without_changing_the_csv_module(tree):
    limit = csv.field_size_limit()
    table = table_in(tree({"t.csv": f'id,prompt\n1,"{"a," * 200_000}"'}) / "t.csv")
    assert (len(table.rows["prompt"].iloc[0]), csv.field_size_limit()) == (400_000, limit)


def test_stray_quotation_marks_swallow_no_row(tree):
    text = 'prompt,a,b,winner\n"Hello,x,y,a\n' + "dog,x,y,a\n" * 50 + 'nail of 5",x,y,b\ncat,x,y,b'
    root = tree({"v.tsv": text.replace(",", "\t"), "v.csv": text})
    assert len(table_in(root / "v.tsv")) == 53
    with pytest.raises(InputError, match="row 2: a quotation mark"):
        table_in(root / "v.csv")


def test_uneven_rows_keep_their_order_and_numbers(tree):
    text = 'Title\n\nid,prompt,tag\n1,"a\nb"\n2,c,d,,\n\n3,"e\n\nf",g\n4\n5,h\n'
    table = table_in(tree({"t.csv": text}) / "t.csv")
    assert table.rows.reset_index().values.tolist() == [
        [4, "1", "a\nb", ""], [5, "2", "c", "d"], [7, "3", "e\n\nf", "g"], [8, "4", "", ""],
        [9, "5", "h", ""],
    ]  # fmt: skip


@pytest.mark.parametrize(
    "text",
    [
        "x,y,pick,again\np,q,left,A\np,q,A,B\np,q,B,A",
        "x,y,pick,\np,q,left,\np,q,A,unsure\np,q,B,",
        "Study 2\nx,y,pick\n\np,q,left\n\np,q,A\n\np,q,B",
    ],
)
def test_no_row_is_taken_for_a_header_whose_names_we_do_not_know(tree, text):
    assert table_in(tree({"t.csv": text}) / "t.csv").texts("pick") == ["left", "A", "B"]


@pytest.mark.parametrize("later", ['"8"', "8", "null", '{"n": 8}'])
@pytest.mark.parametrize("gap", ["\n", "\r\n", "\n\n"])
def test_json_lines_keep_their_text_and_their_numbers(tree, later, gap):
    lines = ['{"id": "007", "day": "2026-01-02"}', f'{{"id": {later}, "day": "2026-01-03"}}']
    table = table_in(tree({"t.jsonl": gap.join(lines).encode()}) / "t.jsonl")
    assert table.texts("id") == ["007", text_of(json.loads(later))]
    assert table.texts("day") == ["2026-01-02", "2026-01-03"]
    assert table.where(1).endswith(f"line {1 + gap.count(chr(10))}")


@pytest.mark.parametrize("blank_after", [None, *range(1, 8)])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_json_lines_are_whole_and_numbered_across_blocks(tree, monkeypatch, blank_after, pack):
    monkeypatch.setattr(files, "_BLOCK", 30)
    text = "".join(f'{{"id": "{n}"}}\n' + "\n" * (n == blank_after) for n in range(1, 8))
    path = tree({"t.jsonl": pack(text.encode())}) / "t.jsonl"
    table = read_table(path, Reading(), "source", embedded="skip")
    assert table.texts("id") == list("1234567")
    assert list(table.rows.index) == [n + (n > (blank_after or 7)) for n in range(1, 8)]
    assert (flat_lines(path) is not None) == (blank_after in (None, 7))


def test_several_tables_stop_until_one_is_named(tree):
    boards = {name: [{"model": name, "score": 1}] for name in ("overall", "coding")}
    path = tree({"t.json": json.dumps({"meta": {"n": 2}, "boards": boards})}) / "t.json"
    with pytest.raises(
        InputError, match=r"(?s)boards.overall: model, score.*boards.coding.*#TABLE"
    ):
        table_in(path)
    assert table_in(f"{path}#coding").texts("model") == ["coding"]
    assert table_in(f"{path}#boards.overall#-score").selector == "-score"
    with pytest.raises(InputError, match="no table 'other'"):
        table_in(tree({"p.csv": "id,prompt\n1,cat"}) / "p.csv#other", "prompts")


def test_a_folder_is_one_table_whose_files_name_the_models(tree):
    folder = tree({"s/sd-1.5.csv": "id,score\n1,2", "s/y.csv": "id,score\n1,3"}) / "s"
    table = table_in(folder)
    assert table.rows.values.tolist() == [["1", "2", "sd-1.5"], ["1", "3", "y"]]
    assert table.where(1).endswith("row 2 of y.csv")
    (folder / "z.csv").write_text("id,seconds\n1,9")
    with pytest.raises(InputError, match="other columns than sd-1"):
        table_in(folder)


def test_a_last_prompt_is_no_totals_row(tree):
    path = tree({"p.csv": "id,prompt\n1,A cat\n2,A dog\n3,Spearman guarding a gate"}) / "p.csv"
    assert len(table_in(path)) == 3


def test_the_size_limit_holds_for_what_is_unpacked(tree, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="more than 1,000 bytes"):
        table_in(tree({"t.csv.gz": gzip.compress(b"a\n" * 1000)}) / "t.csv.gz")


def far_workbook(path, column, rows):
    openpyxl.Workbook().save(path.with_suffix(".tmp"))
    cells = "".join(f'<row r="{n}"><c r="{column}{n}"><v>1</v></c></row>' for n in range(1, rows))
    with zipfile.ZipFile(path.with_suffix(".tmp")) as old, zipfile.ZipFile(path, "w", 8) as new:
        for name in old.namelist():
            data = old.read(name).decode().replace("<sheetData></", f"<sheetData>{cells}</")
            new.writestr(name, data.replace("<sheetData/>", f"<sheetData>{cells}</sheetData>"))


def test_small_files_that_stand_for_vast_tables_are_refused(tmp_path):
    far_workbook(tmp_path / "xfd.xlsx", "XFD", 4000)
    far_workbook(tmp_path / "far.xlsx", "EWU", 4000)
    (tmp_path / "blank.csv.gz").write_bytes(gzip.compress(b"\n" * (1 << 20)) * 256)
    (tmp_path / "fewer.txt.gz").write_bytes(gzip.compress(b"x\n" + b"\n" * (1 << 20)) * 6)
    (tmp_path / "wide.csv").write_text("id,prompt" + ",x" * 4000 + "\n1,a" * 45_000)
    causes = {"xfd.xlsx": "16,384 columns", "blank.csv.gz": "200 times its size"}
    for name in (*causes, "far.xlsx", "fewer.txt.gz", "wide.csv"):
        with pytest.raises(InputError, match=causes.get(name, "all blank")):
            table_in(tmp_path / name)


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in (["Scores"], [], ["Id", "Model", "Score"], [7, "NA", 0.5], [7, 3.5, 1]):
        sheet.append(row)
    sheet["A4"].number_format = sheet["A5"].number_format = "000"
    sheet["XFD2000"].number_format = "0.0"
    book.save(tmp_path / "s.xlsx")
    scores = sources.load(tmp_path / "s.xlsx").scores
    assert scores.values.tolist() == [["007", "NA", 0.5], ["007", "3.5", 1]]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,162", "1,987.5"], [1162, 1987.5]),
        (["1 162,5", "0,25"], [1162.5, 0.25]),
        (["1.162", "0.987"], [1.162, 0.987]),
        (["1,162", "0,987"], [1.162, 0.987]),
        (["12%", "#4", "🥇", "3rd", "1234 ± 5", "1e-3*"], [12, 4, 1, 3, 1234, 0.001]),
        (["-", "N/A", "", "2"], [math.nan, math.nan, math.nan, 2]),
    ],
)
def test_numbers(cells, values):
    found = table_in(pd.DataFrame({"score": cells})).numbers("score")
    assert found.tolist() == pytest.approx(values, nan_ok=True)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,162", "987"], "before decimals or between thousands"),
        (["1.200", "987"], "before decimals or between thousands"),
        (["1", "good"], "row 2: score is 'good'"),
        (["1", "inf"], "row 2"),
        (["1.5", "2,5"], "row 2"),
    ],
)
def test_unclear_numbers_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        table_in(pd.DataFrame({"score": cells})).numbers("score")


@reusing_files
@given(
    rows=st.lists(st.tuples(st.integers(0, 99).map("{:03}".format), words), min_size=1),
    separator=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_what_a_csv_writer_wrote_is_read_back(tmp_path, rows, separator, encoding, quoting):
    rows = [(id_, f"x{text}") for id_, text in rows]
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, quoting=quoting).writerows([("id", "prompt"), *rows])
    (tmp_path / "t.csv").write_bytes(buffer.getvalue().encode(encoding))
    table = table_in(tmp_path / "t.csv")
    assert list(zip(table.texts("id"), table.texts("prompt"), strict=True)) == rows


@reusing_files
@given(
    cells=st.lists(words, min_size=1), suffix=st.sampled_from(["csv", "tsv", "jsonl", "parquet"])
)
def test_exports_run_no_formula_and_read_back(tmp_path, cells, suffix):
    path = tmp_path / f"t.{suffix}"
    write_table(pd.DataFrame({"model": cells, "score": -1.5}), path)
    table = table_in(path)
    assert table.texts("model") == cells
    assert set(table.numbers("score")) == {-1.5}
    if suffix == "csv":
        with path.open(encoding="utf-8-sig", newline="") as file:
            assert not any(row[0].startswith(tuple("=+-@")) for row in csv.reader(file))


def test_a_failed_export_leaves_the_old_file(tmp_path):
    def batches():
        yield pd.DataFrame({"a": [1]})
        raise OSError(28, "No space left on device")

    with replacing(tmp_path / "t.csv") as draft:
        draft.write_text("old")
    with pytest.raises(InputError, match="No space left"):
        write_table(batches(), tmp_path / "t.csv")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("t.csv", "old")]


names = st.sampled_from(
    [
        "id",
        "prompt",
        "model",
        "score",
        "rank",
        "model_a",
        "model_b",
        "winner",
        "loser",
        "share",
        "file",
        "ci",
        "input_images",
        "x",
        "y",
        "columns",
        "data",
        "name",
        "category",
        "tie",
    ]
)
scalars = st.sampled_from([None, True, 0, 1, 2.5, 10**400, "", "x", "y", "tie", "1,5", "\ud800"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner), max_leaves=8
)
records = st.lists(names, min_size=1, max_size=5).flatmap(
    lambda keys: st.lists(st.fixed_dictionaries(dict.fromkeys(keys, scalars | values)), max_size=3)
)


def read_or_refuse(path):
    """Every reader gives sound data or an InputError."""
    with suppress(InputError):
        assert all(prompt.id and prompt.text for prompt in load_prompts(path))
    with suppress(InputError):
        evidence = sources.load(path)
        if evidence.battles is not None:
            assert evidence.battles["share"].between(0, 1).all()
        else:
            scored = evidence.board if evidence.scores is None else evidence.scores
            assert scored["score"].map(math.isfinite).all() and (scored["model"] != "").all()


@reusing_files
@given(value=records | values)
def test_any_json_is_read_or_refused(tmp_path, value):
    (tmp_path / "t.json").write_text(json.dumps(value))
    read_or_refuse(tmp_path / "t.json")


@reusing_files
@given(
    header=st.lists(names, min_size=1, max_size=4).map(",".join),
    body=st.lists(st.sampled_from([*',,,\n\n";|\t\0', "x", "y", "1", "2.5", "tie"])).map("".join),
    tail=st.binary(max_size=3),
    suffix=st.sampled_from(["csv", "txt", "md", "html"]),
)
def test_any_text_is_read_or_refused(tmp_path, header, body, tail, suffix):
    (tmp_path / f"t.{suffix}").write_bytes(f"{header}\n{body}".encode() + tail)
    read_or_refuse(tmp_path / f"t.{suffix}")
