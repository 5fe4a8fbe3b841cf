"""ImageList.from_csv on lists as people save them."""

import json
import operator
import os
import pickle
import re
import unicodedata
import warnings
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


@pytest.mark.filterwarnings("ignore:.*read as Windows-1252")
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_encodings(read, encoding):
    dataset = read(labelled("thé", "b", "thé"), encoding)
    assert (files_of(dataset), dataset.classes) == (FILES, ["b", "thé"])
    assert read(HEADED, encoding, path="path").targets.tolist() == [3, 0, 12]


def with_names(tmp_path, names, saved_as, **arguments):
    text = "".join(f"img/a.png,{name}\n" for name in names)
    (tmp_path / "names.csv").write_bytes(text.encode(saved_as, "surrogateescape"))
    dataset = ImageList.from_csv(tmp_path / "names.csv", **arguments)
    return [dataset.classes[label] for label in dataset.targets]


@pytest.mark.parametrize(
    "names", ["été hiver", "Größe Äpfel Öl", "maçã ação", "é è ß", "niño m² 5€x", "þýðing SÃO Åsa"]
)
def test_short_western_lists_are_read_and_the_guess_is_stated(read, tmp_path, names):
    names = names.split()
    with pytest.warns(UserWarning, match=r"names\.csv: .*Windows-1252.*encoding="):
        assert with_names(tmp_path, names, "cp1252") == names
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert with_names(tmp_path, names, "cp1252", encoding="cp1252") == names
        numbers = {name: i for i, name in enumerate(names)}
        assert with_names(tmp_path, names, "cp1252", class_to_idx=numbers) == names
        assert files_of(read(PLAIN, "cp1252")) == FILES


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("кошка собака", "cp1251"),
        ("γάτα σκύλος", "cp1253"),
        ("żółw koń", "cp1250"),
        ("labuť pes", "cp1250"),
        ("猫 犬 うさぎ", "shift_jis"),
        ("猫 狗", "gbk"),
        ("고양이 개", "euc_kr"),
        ("cat dog", "utf-16-le"),
    ],
)
def test_other_encodings_must_be_named(read, tmp_path, names, encoding):
    names = names.split()
    with pytest.raises(ValueError, match=r"names\.csv: .*encoding="):
        with_names(tmp_path, names, encoding)
    assert with_names(tmp_path, names, encoding, encoding=encoding) == names
    assert with_names(tmp_path, names, "utf-8") == names


@pytest.mark.parametrize(("note", "encoding"), [("写真、黒", "shift_jis"), ("Ťuk", "cp1250")])
def test_a_column_that_is_not_read_may_have_any_code_page(read, note, encoding):
    dataset = read(f"path,label,{note}\n{A},3,{note}\n{C},12,\n", encoding)
    assert (files_of(dataset), dataset.targets.tolist()) == ([A, C], [3, 12])


def test_utf_8_is_never_taken_for_another_encoding(read, tmp_path):
    names = ["é猫Ωж€☃", "coding=cp1251", "±§¶ÿÿÿ"]
    assert with_names(tmp_path, names, "utf-8") == names


def test_lists_joined_from_two_encodings_do_not_split_a_class(read, tmp_path):
    with pytest.raises(ValueError, match="misread"):
        with_names(tmp_path, ["thé", "th\udce9"], "utf-8")


def test_a_named_encoding(read, tmp_path):
    file = tmp_path / "list.csv"
    file.write_bytes(f'"{B}",1'.encode("utf-8-sig"))
    assert files_of(ImageList.from_csv(file, encoding="utf-8")) == [B]
    file.write_bytes(PLAIN.encode("cp850"))
    assert files_of(ImageList.from_csv(file, encoding="cp850")) == FILES
    with pytest.raises(FileNotFoundError, match=r"(?s)row 2.*encoding="):
        ImageList.from_csv(file)
    with pytest.raises(ValueError, match=r"list\.csv: it is not utf-8 text"):
        ImageList.from_csv(file, encoding="utf-8")


@pytest.fixture
def read_ids(read, tmp_path):
    for name in "0.jpg", "1.jpg", "2.JPG", "007.jpg", "7.png", "1.2.3.jpg", "ab.jpg", "ab.txt":
        (tmp_path / name).touch()

    def read_ids(text, **arguments):
        dataset = read(text, **arguments)
        labels = None if dataset.targets is None else dataset.targets.tolist()
        return [Path(path).name for path in dataset.paths], labels

    return read_ids


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("id,label\n007,1\n7,0\n2,1", {}),
        ("label;photo\n1;007\n0;7\n1;2", {}),
        ("image_id,has_cactus\n007,1\n7,0\n2,1", {}),
        ("photo,kind\n007,1\n7,0\n2,1", {"label": "kind"}),
        (",id,label\n0,007,1\n1,7,0\n2,2,1", {}),
        ("007 1\n7 0\n2 1", {"path": 0}),
        ("id,url,label\n007,a/a.jpg,1\n7,a/b.jpg,0\n2,a/c.jpg,1", {"path": "id"}),
        ("file,label\n007.jpg,1\n7.png,0\n2.JPG,1", {}),
    ],
)
def test_ids_without_extensions(read_ids, text, arguments):
    assert read_ids(text, **arguments) == (["007.jpg", "7.png", "2.JPG"], [1, 0, 1])


def test_ids_with_dots_and_folders(read_ids):
    assert read_ids("1.2.3\nab\nimg\\café noir") == (["1.2.3.jpg", "ab.jpg", "café noir.png"], None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\n7,0\n8,1", "row 3: 8"),
        ("id,label\ngone,ant\n7,bee\nab,bee", "row 2: gone"),
        ("008\n007\n7", "row 1: 008"),
        ("7,0\n007,1", "choose one with path="),
        ("id,label\nx,0\ny,1", "no column names files"),
        ("x,0\ny,1\nz,1", "repeats values"),
        ("id,label\n7,0\ntwin,1", r"row 3 .*twin\.jpg and .*twin\.png"),
    ],
)
def test_ids_that_are_missing_or_ambiguous(read_ids, tmp_path, text, message):
    for name in "twin.jpg", "twin.png":
        (tmp_path / name).touch()
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read_ids(text)


@pytest.mark.parametrize("newline", ["\n", "\r"])
def test_the_longest_line(read, newline):
    def with_a_line_of(size):
        line = f"{C},12" + ("," + "x" * 9999) * 105
        return newline.join(["path,label" + ",note" * 105, f"{A},3", line[:size], f"{A},3"])

    assert read(with_a_line_of(1 << 20)).targets.tolist() == [3, 12, 3]
    with pytest.raises(ValueError, match=r"list\.csv: row 3 is longer than 1,048,576 bytes"):
        read(with_a_line_of((1 << 20) + 1))


def test_a_long_line_within_the_limit_costs_few_look_ups(read, monkeypatch):
    looked_up, is_file = [], os.path.isfile
    monkeypatch.setattr(os.path, "isfile", lambda path: looked_up.append(path) or is_file(path))
    with pytest.raises(ValueError, match=r"list\.csv"):
        read(json.dumps([{"id": i, "file_name": f"{i}.jpg"} for i in range(20_000)]))
    assert 0 < len(looked_up) < 20_000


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
        ("path,label\n", {}, "the header 'path,label', but no rows"),
        ("Photos of 2024\nid;breed\r\n\r\n", {"path": "id"}, "but no rows"),
        ("photo\tbreed", {}, "but no rows"),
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


def test_a_list_with_both_numbers_and_names_of_classes(read):
    text = f"path,label,synset\n{A},3,n03\n{B},0,n00\n{C},12,n12\n"
    assert read(text).targets.tolist() == [3, 0, 12]
    assert read(text, label="synset").classes == ["n00", "n03", "n12"]


def test_columns_of_different_lengths_raise():
    with pytest.raises(ValueError, match="3 paths but 2 labels"):
        ImageList(FILES, [1, 2])


def test_an_image_folder_points_to_image_list():
    with pytest.raises(TypeError, match=r"use ImageList\.from_csv"):
        ImageFolder.from_csv("labels.csv")
