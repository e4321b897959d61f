import pytest
from ensemblery import Client


@pytest.fixture(scope="session")
def client(sqlite_api):
    with Client(sqlite_api.url, "") as client:
        yield client
