import pytest

from trispike.support.errors import InputError
from trispike.support.text import read_text

NUMBERS = "".join(f"{n},{0.37 * n:.3f}\n" for n in range(30))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("title", "encoding"),
    [
        *(("G (\u00b5S),T (\u00b0C)", name) for name in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        *(("\u0394t (\u03bcs),\u0394w", name) for name in ("utf-8", "utf-8-sig", "utf-16")),
        ("#####!!! \u00b1\u00b1\u00b1\u00d7", "cp1252"),
        ("# \u6e29\u5ea6 \u6d4b\u8bd5", "utf-8"),
    ],
)
def test_text_is_read_as_it_was_written(tmp_path, title, encoding, line_end):
    (tmp_path / "a").write_text(f"{title}\n{NUMBERS}", encoding, newline=line_end)
    assert read_text(tmp_path / "a") == f"{title}\n{NUMBERS}"


def test_a_named_encoding_takes_effect_or_is_refused(tmp_path):
    (tmp_path / "a").write_text("G (\u03bcS)", "gbk")
    assert read_text(tmp_path / "a", "gbk") == "G (\u03bcS)"
    with pytest.raises(InputError, match="not utf-8 text"):
        read_text(tmp_path / "a", "utf-8")
