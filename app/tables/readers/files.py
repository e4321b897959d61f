"""Decompression, format detection and dispatch to the reader for each format."""

import bz2
import codecs
import gzip
import lzma
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from ...errors import InputError
from ..limits import check_decompressed_size
from ..names import format_list
from ..options import ReadOptions
from .blank_rows import BlankRowRestorer
from .delimited import read_delimited
from .frames import read_parquet
from .json_files import looks_like_json, read_json
from .layout import HeaderHints
from .raw_table import READER_VERSION, RawTable
from .signatures import BZIP2_SIGNATURES, GZIP_SIGNATURE, PARQUET_SIGNATURE, XLS_SIGNATURE, XZ_SIGNATURE, ZIP_SIGNATURE
from .text import detect_encoding, make_encoding_warning, transcode_to_utf8
from .workbook import ARCHIVE_ERRORS, read_workbook

_OPENERS: dict[Any, Any] = {GZIP_SIGNATURE: gzip.open, BZIP2_SIGNATURES: bz2.open, XZ_SIGNATURE: lzma.open}
_UNSUPPORTED_FORMAT = re.compile(rb"\s*(%PDF|<\?xml|<!doctype|<html|<table)", re.IGNORECASE)


class SourceFile(NamedTuple):
    path: Path  # decompressed, and in UTF-8 if it is text
    format: str
    encoding: str | None = None  # of the original text


def read_raw_table(path: Path, options: ReadOptions) -> RawTable:
    with open_source_file(path, options) as file:
        table = read_source_file(file, options, None)
    table.detected_options["reader_version"] = options.reader_version or READER_VERSION
    return table


def read_scoring_table(path: Path, options: ReadOptions, hints: HeaderHints, keep_padding: bool) -> RawTable:
    """Read a file with its blank rows. See `BlankRowRestorer` for `keep_padding`."""
    with open_source_file(path, options) as file:
        return BlankRowRestorer(file.path, keep_padding).restore_rows(read_source_file(file, options, hints))


def read_source_file(file: SourceFile, options: ReadOptions, hints: HeaderHints | None) -> RawTable:
    if file.format == "parquet":
        return read_parquet(file.path, options.reader_version)
    if file.encoding is None:
        return read_workbook(file.path, options, hints)
    read_text = read_json if file.format == "json" else read_delimited
    table = read_text(file.path, options, hints)
    table.detected_options["encoding"] = file.encoding
    if not options.encoding and not file.encoding.startswith("utf"):
        table.warnings.append(make_encoding_warning(file.path, file.encoding))
    return table


@contextmanager
def open_source_file(path: Path, options: ReadOptions) -> Iterator[SourceFile]:
    """Detect the file's format, and decompress and transcode it to temporary files that are deleted on exit."""
    with ExitStack() as stack:
        prefix = _read_prefix(path)
        with _convert_archive_errors():
            compressed_file = _open_compressed(path, prefix, stack)
        if compressed_file:
            path = _write_temporary_file(_iter_decompressed_blocks(compressed_file), stack)
            prefix = _read_prefix(path)
        if not prefix:
            raise InputError("The file is empty.")
        if options.format == "parquet" or (not options.format and prefix.startswith(PARQUET_SIGNATURE)):
            yield SourceFile(path, "parquet")
        elif options.format == "excel" or (not options.format and prefix.startswith((ZIP_SIGNATURE, XLS_SIGNATURE))):
            yield SourceFile(path, "excel")
        else:
            encoding = options.encoding or detect_encoding(path)
            if encoding is None or (not options.format and _UNSUPPORTED_FORMAT.match(prefix)):
                formats = "CSV, TSV, an Excel workbook, Parquet, JSON or JSON Lines"
                raise InputError(f"The file is not a table in a supported format. Send {formats}.")
            if not codecs.lookup(encoding).name.startswith("utf-8"):
                path = _write_temporary_file(transcode_to_utf8(path, encoding), stack)
            prefix = _read_prefix(path).removeprefix(codecs.BOM_UTF8)
            yield SourceFile(path, options.format or ("json" if looks_like_json(prefix) else "csv"), encoding)


def _read_prefix(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _write_temporary_file(blocks: Iterator[bytes], stack: ExitStack) -> Path:
    file = stack.enter_context(tempfile.NamedTemporaryFile(prefix="ensemblery-scratch-"))  # noqa: SIM115
    file.writelines(blocks)
    file.flush()
    return Path(file.name)


@contextmanager
def _convert_archive_errors() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ARCHIVE_ERRORS as error:
        raise InputError(
            f"The compressed file is damaged, truncated, encrypted or uses an unsupported method: {error}."
        ) from None


def _open_compressed(path: Path, prefix: bytes, stack: ExitStack) -> IO[bytes] | None:
    """Open a gzip, bzip2 or xz file or the only member of a zip archive. Return None for any other file."""
    for signature, open_file in _OPENERS.items():
        if prefix.startswith(signature):
            file: IO[bytes] = stack.enter_context(open_file(path))
            return file
    if not prefix.startswith(ZIP_SIGNATURE):
        return None
    archive = stack.enter_context(zipfile.ZipFile(path))
    names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", name)]
    if "[Content_Types].xml" in names or "mimetype" in names:  # a workbook
        return None
    if len(names) != 1:
        raise InputError(f"The zip archive must contain one file, but contains {format_list(names) or 'none'}.")
    return stack.enter_context(archive.open(names[0]))


def _iter_decompressed_blocks(file: IO[bytes]) -> Iterator[bytes]:
    byte_count = 0
    with _convert_archive_errors():
        while block := file.read(2**20):
            byte_count += len(block)
            check_decompressed_size(byte_count)
            yield block
