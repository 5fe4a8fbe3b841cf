"""ImageList.from_csv on lists as people save them."""

import operator
import pickle
import re
import unicodedata
from pathlib import Path

import pytest
from PIL import Image

from fastloader import Loader
from fastloader.datasets import ImageFolder, ImageList

FILES = ["img/a.png", "img/café noir.png", "img/c.png"]
A, B, C = FILES
PLAIN = f"{A},3\n{B},0\n{C},12\n"
HEADED = "path,label\n" + PLAIN


@pytest.fixture
def read(tmp_path):
    (tmp_path / "img").mkdir()
    for i, name in enumerate([*FILES, "img/x,y.png", "img/1", "img/2"]):
        Image.new("RGB", (2, 2), (i, 0, 0)).save(tmp_path / name, "PNG")

    def read(text, encoding="utf-8", **arguments):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return ImageList.from_csv(tmp_path / "list.csv", **arguments)

    return read


def files_of(dataset):
    return [f"img/{Path(path).name}" for path in dataset.paths]


def labelled(*labels, delimiter=",", header=""):
    rows = [f"{name}{delimiter}{label}" for name, label in zip(FILES, labels, strict=True)]
    return "\n".join([header, *rows] if header else rows)


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " ", ", ", "   ", "|"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "top", ["", "path,label\n", "Photos of 2024\npath,label\n", "My photos\n\n", "0,1\n"]
)
def test_dialects(read, delimiter, newline, top):
    dataset = read((top + PLAIN).replace(",", delimiter).replace("\n", newline))
    assert files_of(dataset) == FILES
    assert (dataset.targets.dtype, dataset.targets.tolist()) == ("int64", [3, 0, 12])


@pytest.mark.parametrize(
    "text",
    [
        "\n\n" + HEADED.replace("\n", "\n\n,\n"),
        HEADED.replace("\n", ",,\n"),
        HEADED.replace("/", "\\"),
        HEADED.replace("img/", "/img/"),
        unicodedata.normalize("NFD", HEADED),
        re.sub(r"([^,\n]+)", r'"\1"', HEADED),
        re.sub(r"([^,\n]+)", r'"\1"', HEADED).replace(",", " "),
        "sep=,\nExported by me, in March\n" + HEADED,
        "Title,\n" + HEADED.replace(f"{C},", f"path,label\n# {A},7\n{C},"),
        "# path,label\n" + PLAIN,
        f"label,file\n3,{A}\n0,{B}\n12,{C}",
        f",file,breed\n0,{A},3\n1,{B},0\n2,{C},12",
        f"id,file,width,Label,split\n7,{A},2,3,train\n8,{B},2,0,val\n9,{C},2,12,val",
        f'path,label,note\n{A},3,"two\nlines"\n{B},0\n{C},12,',
    ],
)
def test_untidy_lists(read, text):
    dataset = read(text)
    assert (files_of(dataset), dataset.targets.tolist()) == (FILES, [3, 0, 12])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    dataset = read(labelled("thé", "b", "thé"), encoding)
    assert (files_of(dataset), dataset.classes) == (FILES, ["b", "thé"])
    assert read(HEADED, encoding, path="path").targets.tolist() == [3, 0, 12]


def test_paths_alone(read):
    for top in "", "file\n":
        dataset = read(top + "\n".join([*FILES, "img/x,y.png"]))
        assert (files_of(dataset), dataset.targets) == ([*FILES, "img/x,y.png"], None)
    assert read(HEADED, label=[]).targets is None


def test_names(read):
    text = labelled("dog", "big\xa0cat", "big cat", header="file,animal")
    dataset = read(text)
    assert (dataset.targets.tolist(), dataset.classes) == ([1, 0, 0], ["big cat", "dog"])
    numbers = {"ant": 0, "big cat": 1, "dog": 2}
    assert read(text, class_to_idx=numbers).targets.tolist() == [2, 1, 1]
    numbers = {"7": 0, "A": 1, "NA": 2}
    assert read(labelled("A", 7, "NA"), class_to_idx=numbers).targets.tolist() == [1, 0, 2]


def test_decimals_and_several_columns(read):
    assert read(labelled("0.5", "-1e2", 3)).targets.tolist() == [0.5, -100, 3]
    assert read(labelled("0,5", "1,250", 3, delimiter=";")).targets.tolist() == [0.5, 1.25, 3]
    text = labelled("1,TRUE", "2,FALSE", "3,TRUE", header="file,x,y")
    assert read(text).targets.tolist() == [[1, 1], [2, 0], [3, 1]]
    assert read(text, label=["y", 1]).targets.tolist() == [[1, 1], [0, 2], [1, 3]]
    assert read(text, label=-1).targets.tolist() == [1, 0, 1]
    celeba = f"2\nBald Young\n{A} -1  1\n{C}  1 -1\n"
    assert read(celeba, label="Young").targets.tolist() == [1, -1]


def test_root(read, tmp_path, monkeypatch):
    assert files_of(read(PLAIN.replace("img/", ""), root=tmp_path / "img")) == FILES
    assert files_of(read(PLAIN.replace("img/", f"{tmp_path}/img/"))) == FILES
    monkeypatch.chdir(tmp_path / "img")
    assert files_of(read(PLAIN.replace("img/", ""))) == FILES


def test_it_loads_natively(read):
    dataset = pickle.loads(pickle.dumps(read(HEADED, target_transform=operator.neg)))
    images, labels = next(iter(Loader(dataset, 3, native=True)))
    assert images[:, 0, 0, 0].tolist() == [0, 1, 2]
    assert labels.tolist() == [-3, 0, -12]


def test_missing_files_are_reported_together(read):
    with pytest.raises(FileNotFoundError, match=r"list\.csv: 3 of its files") as raised:
        read(f"path,label\ngone.png,1\n\n{A},2\nimg/lost.jpg,3\n,4\n")
    assert str(raised.value).splitlines()[1:] == [
        "  row 2: gone.png",
        "  row 5: img/lost.jpg",
        "  row 6: (no path)",
    ]
    with pytest.raises(FileNotFoundError, match=r"(?s)300 of its.*rows 21, 22, .* and 80 more"):
        read("".join(f"{i}.png 1\n" for i in range(300)))


def test_a_missing_first_file_is_not_taken_for_a_header(read):
    with pytest.raises(FileNotFoundError, match="row 1: img/0"):
        read("img/0,5\nimg/1,6\nimg/2,7")
    assert len(read("file,y\nimg/1,6\nimg/2,7")) == 2


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("", {}, "it is empty"),
        ("id,label\n17,1", {}, "no column names files in .*'id,label'"),
        ("PK\3\4", {}, "spreadsheet"),
        (f"image,mask\n{A},{C}", {}, "'image', 'mask' all name files; choose one with path="),
        (labelled("a,b", "c,d", "e,f"), {}, "any of the columns 1, 2 may hold the labels"),
        (labelled("1,2", "3,x", "5,6"), {}, "row 2 has the label 'x', which is no number"),
        (labelled("1,", "3,", "5,", header="file,x,y"), {}, "any of the columns 'x', 'y'"),
        (labelled("a,1", "c,2", "e,3"), {"label": [1, 2]}, "must hold numbers"),
        (labelled(1, "", 3), {}, "row 2 has no label"),
        (labelled("", "", "", header="file,label"), {}, r"row 2 has no label.*label=\[\]"),
        (labelled(1, "N/A", 3), {}, "row 2 has the label 'N/A', which marks a missing value"),
        (labelled(1, "l2", 3), {}, "a number, but row 2 has the label 'l2'"),
        (labelled("5%", "6%", "7%"), {}, "not one plain number"),
        (labelled("1 2", "3 4", "5 6"), {}, "not one plain number"),
        (labelled("cat", "Cat", "dog"), {}, "one class or two"),
        (labelled("1,200", 5, 6, delimiter=";"), {}, "decimals or thousands"),
        (labelled("1.200", 5, 6, delimiter=";"), {}, "decimals or thousands"),
        (labelled("1,5", "2.5", 6, delimiter=";"), {}, "one decimal mark"),
        (labelled('"1,2"', 5, 6), {}, "one number or two"),
        (labelled(1, 2**63, 6), {}, "64 bits"),
        (labelled("0,5", 1, 2, header="path,y"), {}, "row 2 has 3 cells, but the header has 2"),
        (labelled("a", "b,c", "d"), {"label": 1}, "row 2 has 3 cells, but row 1 has 2"),
        (labelled("a", '"b', "c"), {}, "row 2 may lack a closing quote"),
        (labelled("a", "b", "c"), {"class_to_idx": {"a": 0}}, "row 2 .* class_to_idx lacks"),
        (PLAIN, {"label": "y"}, "no header names a column 'y'"),
        (HEADED, {"label": "y"}, "no columns are called 'y'; the header has 'path', 'label'"),
        (HEADED, {"label": 2}, "there is no column 2"),
        (HEADED, {"label": 0}, "the column of the paths"),
    ],
)
def test_the_error_says_why(read, text, arguments, message):
    with pytest.raises(ValueError, match=rf"list\.csv: .*{message}"):
        read(text, **arguments)


def test_a_real_list():
    file = Path(__file__).parents[2] / "shared/data/imagenet/labels.csv"
    if not file.exists():
        pytest.skip("no shared data")
    rows = [line.split(",") for line in file.read_text().splitlines()[1:]]
    assert ImageList.from_csv(file).targets.tolist() == [int(row[1]) for row in rows]
    assert ImageList.from_csv(file, label="synset").classes == sorted({row[2] for row in rows})


def test_columns_of_different_lengths_raise():
    with pytest.raises(ValueError, match="3 paths but 2 labels"):
        ImageList(FILES, [1, 2])


def test_an_image_folder_points_to_image_list():
    with pytest.raises(TypeError, match=r"use ImageList\.from_csv"):
        ImageFolder.from_csv("labels.csv")
