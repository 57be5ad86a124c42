"""Each file has a server. Each test has a database, and a folder that its data source `here` names."""

import itertools

import pytest

pytest.register_assert_rewrite("harness")
from harness import Folder, Server  # noqa: E402

NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def folder(server):
    return Folder(server.lake / f"test{next(NUMBERS)}")


@pytest.fixture
def db(server, folder):
    admin = server.connect()
    admin.run(f"CREATE DATABASE {folder.path.name}")
    session = server.connect(folder.path.name)
    session.run(f"""
        CREATE EXTERNAL DATA SOURCE here WITH (LOCATION = '{folder.url}');
        CREATE EXTERNAL FILE FORMAT pipes WITH (FORMAT_TYPE = DELIMITEDTEXT);
        CREATE EXTERNAL FILE FORMAT parquet WITH (FORMAT_TYPE = PARQUET)""")
    yield session
    session.connection.close()
    admin.run(f"DROP DATABASE {folder.path.name} WITH (FORCE)")
    admin.connection.close()
