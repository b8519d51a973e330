"""CSV files as data, and as labels beside such data."""

import numpy as np
import pytest

from harness import quantized_range
from models import identity

VALUES = [[1.5, -2, 1234.25], [0, 0.125, 1]]
FORMS = {
    "plain": "1.5,-2,1234.25\n0,0.125,1",
    "header": "\ufeffa,b,c\r\n1.5,-2,1234.25\r\n0,.125,1\r\n",
    "old Mac": "a,b,c\r1.5,-2,1234.25\r0,0.125,1\r",
    "decimal commas": "1,5;-2,0;1234,25\n0,0;0,125;1,0\n",
    "sep line": "sep=;\na;b;c\n1,5;\u22122;1.234,25\n0;0,125;1\n",
    "thousands": 'a,b,c\n1.5,-2,"1,234.25"\nFALSE,1.25E-1,TRUE\n',
    "spaced thousands": "1,5\t-2\t1\u202f234,25\n0\t0,125\t1\n",
    "title and empty rows": "Export 7,,\n,,\na,b,c\n1.5,-2,1234.25\n\n,,\n0,0.125,1\n\n",
    "units": "a,b,c\ncm,cm,g\n1.5,-2,1234.25\n0,0.125,1\n",
    "padded": ' 1.5 , -2 ,"1234.25",,\n0,\t0.125,1\u00a0,,\n',
    "savetxt": "# a b c\n1.5e+00 -2e+00 1.23425e+03\n0 0.125  1\n",
    "pandas": ",0,1,2\n7,1.5,-2,1234.25\n3,0,0.125,1\n",
    "pandas without index": "0,1,2\n1.5,-2,1234.25\n0,0.125,1\n",
    "id and label": "ID,a,Label,b,c\n1,1.5,cat,-2,1234.25\n2,0,dog,0.125,1\n",
    "numbers as headings": "label,400,410,420\n1,1.5,-2,1234.25\n0,0,0.125,1\n",
    "dates and remarks": "2024-01-02,1.5,-2,1234.25,fine\n2024-01-03,0,0.125,1,\n",
    "UTF-16": "é\tb\tc\r\n1,5\t\u22122\t1234,25\r\n0\t0,125\t1\r\n".encode("utf-16"),
    "UTF-16, big-endian": "\ufeff1.5,-2,1234.25\n0,0.125,1".encode("utf-16-be"),
    "joined": "\ufeffa,b,c\n1.5,-2,1234.25\n\ufeffa,b,c\n0,0.125,1\n",
}


def table(tool, text, name="data.csv"):
    (tool.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return tool.folder / name


def fed(tool, shape, text, *flags, dtype="float32"):
    return tool.run(identity(shape, dtype), table(tool, text), *flags)["y"].tolist()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_samples(tool, form):
    assert fed(tool, (1, 3), FORMS[form]) == VALUES


def test_rows_fill_the_input(tool):
    assert fed(tool, (1, 2, 2), "1,2,3,4\n") == [[[1, 2], [3, 4]]]
    assert fed(tool, (1, 2, 2), "x,y\n1,2\n3,4\n") == [[[1, 2], [3, 4]]]
    assert fed(tool, (1, -1), "5,6,7\n", dtype="int64") == [[5, 6, 7]]
    assert fed(tool, (1, 1), "x\n1 234\n5\n") == [[1234], [5]]


def test_a_long_table_is_spread_and_sharded(tool):
    text = "".join(f"{row},{row}.5\r\n" for row in range(8000))
    rows = fed(tool, (1, 2), text, "--samples", 4)
    assert [(x // 2000, y - x) for x, y in rows] == [(quarter, 0.5) for quarter in range(4)]
    path = table(tool, text + "1,?")
    assert "row 8001, column 2 has '?'" in tool.refusal(identity((1, 2)), path)
    tool.calibrate(identity((1, 2)), path, "--shard", "0/99")


def test_columns_by_heading_number_and_range(tool):
    text = "when,a,b,c,d\n2024-01-02,1,2,3,4\n"
    assert fed(tool, (1, 4), text, "--columns", "D,2,3-4") == [[4, 1, 2, 3]]
    model = identity((1, 4))
    assert "gets the columns a, b, c, d, in" in tool.quantize(model, table(tool, text)).warnings
    assert "no column '9'" in tool.refusal(identity((1, 4)), table(tool, text), "--columns", 9)


def test_a_doubtful_decimal_mark_needs_the_flag(tool):
    text = "a;b\n1;2\n1,234;5\n"
    assert "row 3 has '1,234'" in tool.refusal(identity((1, 2)), table(tool, text))
    assert fed(tool, (1, 2), text, "--decimal", "point")[1] == [1234, 5]
    assert fed(tool, (1, 2), text, "--decimal", "comma")[1] == pytest.approx([1.234, 5])
    assert fed(tool, (1, 2), "1.234,5\n")[0] == pytest.approx([1.234, 5])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "holds no samples"),
        ("a,b,c\n", "holds no samples"),
        ("1,2,3\n4,,6\n", "row 2, column 2 is empty"),
        ("1,2,3\n\n4,5\n7,8,9\n", "row 3, column 3 is empty"),
        ("1,2,3\n4,5,6\n7,8,9,10\n", "row 3 has 4 cells"),
        ("N/A,2,3\n4,5,6\n", "row 1, column 1 has 'N/A'"),
        ("1,2,3\n4,5%,6\n", "has '5%'"),
        ("1,2,3\n4,nan,6\n", "is NaN"),
        ("1,5;2;3\n4.5;5;6\n", "has '4.5'. Put a plain number with a decimal comma"),
        ("id,a,b,c\n1,1,2,3\nTotal,1,2,3\n", "row 3 starts with 'Total'"),
        ("1,2,3,4\n", "with --columns"),
        ('1,2,3\n4,"5,6\n', "row 2 has a stray quote"),
        ("1,2,3\n".encode("utf-16-le"), "Save it as CSV in UTF-8"),
        ("1,2,3\n".encode("utf-16") + b"\0\xd8", "not valid UTF-16 at byte 14"),
    ],
)
def test_bad_tables(tool, text, words):
    assert words in tool.refusal(identity((1, 3)), table(tool, text))


def test_labels_keep_to_the_rows_of_a_shuffled_table(tool):
    model, rows = identity((1, 3)), [(2, "9,0,0", 0), (0, "0,9,0", 1), (1, "0,0,9", 2)]
    both = table(tool, "id,a,b,c,label\n" + "".join(f"{i},{x},{y}\n" for i, x, y in rows))
    classes = "".join(f"{i},{y}\n" for i, _, y in rows)
    for labels in (both, table(tool, ",label\n" + classes, "pandas.csv")):
        assert tool.compare(model, model, both, "--labels", labels)["accuracy"]["float"] == 1
    numbered = table(tool, "id,label\n" + classes, "numbered.csv")
    assert "numbers its rows out of order" in tool.refusal(model, both, "--labels", numbered)


@pytest.mark.parametrize(
    "text",
    [
        "Test set\n\nlabel\n0\n1\n2\n",
        "Test set;\nid;class\n1;0,0\n2;1,0\n3;2,0\n",
        "id,label\n0,0\nid,label\n1,1\n# checked\n2,2\n",
    ],
)
def test_labels_below_a_title(tool, text):
    model, labels = identity((1, 3)), table(tool, text)
    assert (
        tool.compare(model, model, {"x": np.eye(3)}, "--labels", labels)["accuracy"]["float"] == 1
    )


def test_accents_in_either_form_are_the_same(tool):
    (folder := tool.folder / "samples").mkdir()
    for name, values in (("a", [1, 0]), ("b", [1, 0]), ("e\u0301", [0, 1])):
        np.save(folder / f"{name}.npy", values)
    model, labels = identity((1, 2)), table(tool, "a,caf\u00e9\nb,cafe\u0301\n\u00e9,tea\n")
    assert tool.compare(model, model, folder, "--labels", labels)["accuracy"]["float"] == 1


def test_tables_are_joined_by_their_headings(tool):
    model, first = identity((1, 3)), table(tool, "a,b,c\n1,2,3\n", "first.csv")
    second = table(tool, "C,label,a,b\n6,0,4,5\n", "second.csv")
    assert tool.run(model, first, "--data", second)["y"].tolist() == [[1, 2, 3], [4, 5, 6]]
    other = table(tool, "a,b,d\n4,5,6\n", "other.csv")
    assert "Give both the same headings" in tool.refusal(model, first, "--data", other)
    ranges = [
        f"--ranges={tool.calibrate(model, t, name=t.stem + '.json')}" for t in (first, second)
    ]
    assert "with the columns c, a, b here" in tool.refusal(model, None, *ranges)


def as_text(rows):
    return "".join(",".join(f"{cell:g}" for cell in row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "header", [[400, 410, 420, 430], [1043, 877, 2210, 5], [1, 2, 3, 4]], ids=str
)
@pytest.mark.parametrize("count", [10, 300])
def test_a_numeric_header_is_no_sample(tool, random, header, count):
    values = random.normal(size=(count, 4)).round(3)
    assert np.allclose(fed(tool, (1, 4), as_text([header, *values])), values)
    assert len(fed(tool, (1, 4), as_text(values))) == count


@pytest.mark.parametrize("effort", ["default", "fast"])
@pytest.mark.parametrize(("count", "marked"), [(12, 2), (400, 30)])
def test_marks_for_missing_values_set_no_range(tool, random, count, marked, effort):
    values = random.uniform(-100, 300, (count, 4)).round(1)
    rows = random.choice(count, marked, replace=False)
    values[rows, random.integers(4, size=marked)] = -999
    path, clean = table(tool, as_text(values)), np.delete(values, rows, 0)
    result = tool.quantize(identity((1, 4)), path, "--io", "int8", "--effort", effort)
    assert quantized_range(result, "x0") == pytest.approx((clean.min(), clean.max()), abs=2)
    assert f"{marked} of {count} samples have a mark for a missing value" in result.warnings
    # Each row still gets its result.
    assert np.allclose(tool.run(identity((1, 4)), path)["y"], values)


@pytest.mark.parametrize("effort", ["default", "fast"])
def test_such_marks_in_an_array_set_no_range_either(tool, random, effort):
    values = random.uniform(-1, 1, (100, 4))
    values[[3, 40, 41, 77], 2] = -999
    result = tool.quantize(identity((1, 4)), {"x": values}, "--io", "int8", "--effort", effort)
    assert quantized_range(result, "x0") == pytest.approx((-1, 1), abs=0.05)


def test_files_of_one_name_in_many_folders_get_their_own_labels(tool):
    for index in range(300):
        (folder := tool.folder / "cases" / str(index)).mkdir(parents=True)
        np.save(folder / "scan.npy", np.eye(3)[index % 3])
    labels = table(tool, "".join(f"all/{i}/scan.npy,{i % 3}\n" for i in reversed(range(300))))
    model = identity((1, 3))
    assert (
        tool.compare(model, model, tool.folder / "cases", "--labels", labels)["accuracy"]["float"]
        == 1
    )
