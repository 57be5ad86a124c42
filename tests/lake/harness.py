"""A real server with one allowed directory, and shorthands for talking to it."""

import os
import re
import subprocess
import time
from pathlib import Path

import psycopg
import pytest

BINARY = os.environ["THREESCORE_BINARY"]
PASSWORD = "test-password"


def eventually(probe, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Session:
    def __init__(self, connection):
        self.connection = connection
        self.notices = []
        connection.add_notice_handler(lambda it: self.notices.append(it.message_primary))

    def run(self, sql):
        """Gives the count in the command tag."""
        return self.connection.execute(sql).rowcount

    def rows(self, sql):
        return self.connection.execute(sql).fetchall()

    def value(self, sql):
        [(value,)] = self.rows(sql)
        return value

    def names(self, sql):
        return [column.name for column in self.connection.execute(sql).description]

    def fails(self, sql, state, *parts):
        """The message, detail and hint must have each of `parts`."""
        with pytest.raises(psycopg.Error) as caught:
            self.run(sql)
        report = str(caught.value)
        assert caught.value.sqlstate == state, report
        for part in parts:
            assert part in report
        return report


class Server:
    def __init__(self, folder: Path, settings="", variables=None):
        self.folder = folder
        self.lake = folder / "lake"
        self.lake.mkdir()
        self.variables = variables or {}
        # Some tests wait for the last rowgroup file to go.
        config = "restore_points.keep_dropped_seconds = 0\n"
        config += f'[external]\nallowed_dirs = ["{self.lake}"]\n{settings}'
        (folder / "config.toml").write_text(config)
        self.start()

    def start(self):
        command = [
            BINARY,
            "serve",
            "--listen=127.0.0.1:0",
            "--data-dir=data",
            "--config=config.toml",
        ]
        # None of the machine's own cloud settings or proxies.
        variables = {"THREESCORE_ADMIN_PASSWORD": PASSWORD, **self.variables}
        variables["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")
        with (self.folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=variables, stdout=log, stderr=log
            )

        def port():
            assert self.process.poll() is None, self.log()
            return re.search(r"listening on 127\.0\.0\.1:(\d+)\D", self.log())

        self.port = eventually(port)[1]

    def log(self):
        return (self.folder / "log").read_text()

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def connect(self, database="warehouse"):
        address = f"host=127.0.0.1 port={self.port} sslmode=require user=admin password={PASSWORD}"
        return Session(
            psycopg.connect(address, dbname=database, autocommit=True, prepare_threshold=None)
        )

    def rowgroup_files(self):
        return list((self.folder / "data").rglob("*.parquet"))


class Folder:
    def __init__(self, path: Path):
        self.path = path
        self.url = f"file://{path}"
        path.mkdir()

    def place(self, name):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        return self.path / name

    def write(self, name, contents):
        """Gives the file's URL."""
        self.place(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return f"{self.url}/{name}"

    def files(self, name=""):
        return sorted(path for path in (self.path / name).rglob("*") if path.is_file())
