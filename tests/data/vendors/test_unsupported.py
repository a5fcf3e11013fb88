import gzip

import pytest

import klgui


@pytest.mark.parametrize(
    ("name", "head", "expected"),
    [
        ("a.csv", gzip.compress(b"a,b\n1,2\n"), "gzip"),
        ("a", b"%PDF-1.7\n", "PDF"),
        ("a.nii", bytes(344) + b"n+1\0", "NIfTI"),
        ("a.spe", b"", "Princeton"),
        ("a.dat", b"", "binary file"),
    ],
    ids=range(5),
)
def test_binary_format_is_named(write_file, get_load_error, rng, name, head, expected):
    reason = get_load_error(write_file(name, head + rng.bytes(3000))).message.parameters["reason"]
    assert expected in reason and "encoding" not in reason


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_text_is_not_binary(write_file, rng, encoding):
    rows = [f"{index},{rng.random()},{'上下'[index % 2]}" for index in range(40)]
    assert len(klgui.load(write_file("a.spe", "\n".join(["ID3,b,label", *rows]), encoding))) == 40
