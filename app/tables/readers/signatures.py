"""Magic numbers of binary formats. The API checks them without importing Arrow."""

GZIP_SIGNATURE = b"\x1f\x8b"
BZIP2_SIGNATURES = tuple(b"BZh%d1AY" % compression_level for compression_level in range(1, 10))
XZ_SIGNATURE = b"\xfd7zXZ"
ZIP_SIGNATURE = b"PK\x03\x04"
XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
PARQUET_SIGNATURE = b"PAR1\x15"
_ALL_SIGNATURES = (GZIP_SIGNATURE, *BZIP2_SIGNATURES, XZ_SIGNATURE, ZIP_SIGNATURE, XLS_SIGNATURE, PARQUET_SIGNATURE)


def is_compressed(prefix: bytes) -> bool:
    """Return whether a file that starts with `prefix` is an archive, a workbook or Parquet."""
    return prefix.startswith(_ALL_SIGNATURES)
