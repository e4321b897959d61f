import itertools

import pytest
from ensemblery.errors import InputError
from ensemblery.tables import ColumnRoles, ReadOptions, prepare_training_set, read_table


@pytest.fixture
def write_file(tmp_path):
    file_numbers = itertools.count()

    def write_file(content):
        path = tmp_path / f"upload-{next(file_numbers)}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def read_content(write_file):
    return lambda content, **options: read_table(write_file(content), ReadOptions(**options))


@pytest.fixture
def read_rows(read_content):
    return lambda content, **options: read_content(content, **options).preview_rows(100_000)


@pytest.fixture
def get_read_error(read_content):
    def get_read_error(content, **options):
        with pytest.raises(InputError) as error_info:
            read_content(content, **options)
        return error_info.value

    return get_read_error


@pytest.fixture
def make_training_set(read_content):
    return lambda content, target="y", **roles: prepare_training_set(
        read_content(content), ColumnRoles(target, **roles)
    )
