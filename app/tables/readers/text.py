"""Text encodings."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

import chardet

from ...errors import ErrorDetail, InputError, WarningDetail
from ..names import quote_value

_BLOCK_BYTES = 2**16
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# Only one Latin code page: with cp1250 or cp1254 too, chardet detects many Western tables as Czech or Turkish.
_CODE_PAGES = ("cp1252", "cp1251", "cp1253", "cp932", "gb18030", "big5hkscs", "cp949")


def detect_encoding(path: Path) -> str | None:
    """Return the encoding that chardet detects, or None for a binary file."""
    block = _read_non_ascii_block(path)
    # A table's digits and codes would dominate chardet's statistics, so it gets only the non-ASCII words.
    words = dict.fromkeys(word for word in re.findall(rb"[@-{\x80-\xff]{2,}", block) if not word.isascii())
    control_count = len(re.findall(rb"[\0-\x08\x0e-\x19]", block[:1000]))
    is_wide_or_binary = control_count * 20 > len(block[:1000]) or block.startswith(codecs.BOM_UTF16_LE)
    return chardet.detect(
        block if is_wide_or_binary else b" ".join(words),
        include_encodings=_UNICODE + _CODE_PAGES,
        empty_input_encoding="utf-8" if block.isascii() else "cp1252",
        compat_names=False,
    )["encoding"]


def _read_non_ascii_block(path: Path) -> bytes:
    """Return the first block that is not ASCII, or the first block if all are."""
    with path.open("rb") as file:
        first_block = block = file.read(_BLOCK_BYTES)
        while block and block.isascii():
            block = file.read(_BLOCK_BYTES)
        return block + file.readline(_BLOCK_BYTES) if block else first_block


def transcode_to_utf8(path: Path, encoding: str) -> Iterator[bytes]:
    with path.open(encoding=encoding, newline="") as file:
        try:
            while text := file.read(2**20):
                yield text.encode()
        except UnicodeError:
            raise make_decoding_error(encoding) from None


def make_decoding_error(encoding: str, line: int | None = None) -> InputError:
    subject = "The file" if line is None else f"Line {line}"
    message = f"{subject} is not valid {encoding} text. Set `encoding`, or save the file as UTF-8."
    return InputError(ErrorDetail(message, line=line))


def make_encoding_warning(utf8_path: Path, encoding: str) -> WarningDetail:
    """Return a warning that a code page was guessed, with a decoded word for the user to verify."""
    text = _read_non_ascii_block(utf8_path).decode(errors="ignore")
    word = next((word for word in re.split(r'[\s,;"|]+', text) if not word.isascii()), "")
    hint = "set `encoding` (such as cp1250 for Central European or cp1254 for Turkish), or save the file as UTF-8"
    message = f"The file is not UTF-8 and was read as {encoding}. If {quote_value(word)} is wrong, {hint}."
    return WarningDetail("encoding_guessed", message)
