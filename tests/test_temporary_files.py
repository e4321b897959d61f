import os
import tempfile

from ensemblery import temporary_files


def test_cleanup_deletes_only_old_closed_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    stale_path, recent_path = (tmp_path / f"{temporary_files.TEMP_FILE_PREFIX}{name}" for name in ("stale", "recent"))
    stale_path.touch()
    recent_path.touch()
    with temporary_files.create_temp_file() as open_path:
        for path in (stale_path, open_path):
            os.utime(path, (0, 0))
        temporary_files.delete_stale_files()
        assert set(tmp_path.iterdir()) == {recent_path, open_path}
    assert not open_path.exists()
