"""Threescore, through the wire: a server that this command starts, or one that PG* names."""

import json
import os
import random
import secrets
import subprocess
import time
from pathlib import Path

import psycopg

from .answers import Row
from .measure import Load, folder_bytes, take_peak_memory
from .nodes import free_port
from .suite import Suite

START_SECONDS_MAX = 60
COPY_BLOCK_BYTES = 256 << 10


class Server:
    """A server on a loopback port, with its data, log and password in one folder."""

    def __init__(
        self, binary: Path, folder: Path, memory_limit: str, lake: Path | None = None
    ) -> None:
        self.binary = binary
        self.folder = folder
        self.data = folder / "data"
        self.process: subprocess.Popen[bytes] | None = None
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        password = folder / "password"
        if not password.exists():
            password.touch(mode=0o600)
            password.write_text(secrets.token_hex())
        self.password = password.read_text()
        self.config = folder / "threescore.toml"
        allowed = json.dumps([str(lake)] if lake else [])
        self.config.write_text(
            f"memory.limit = {json.dumps(memory_limit)}\nexternal.allowed_dirs = {allowed}\n"
        )

    def start(self) -> psycopg.Connection[tuple[object, ...]]:
        port = free_port()
        command = [str(self.binary), "serve", f"--data-dir={self.data}"]
        log = self.folder / "log"
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [*command, f"--config={self.config}", f"--listen=127.0.0.1:{port}"],
                env={**os.environ, "THREESCORE_ADMIN_PASSWORD": self.password},
                stdout=output,
                stderr=output,
            )
        address = f"host=127.0.0.1 hostaddr=127.0.0.1 port={port} sslmode=require"
        deadline = time.monotonic() + START_SECONDS_MAX
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                return psycopg.connect(
                    address, user="admin", password=self.password, dbname="warehouse"
                )
            except psycopg.OperationalError:
                time.sleep(0.05)
        raise SystemExit(f"The server did not start:\n{log.read_text()}")

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            try:
                self.process.wait(START_SECONDS_MAX)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()


class Threescore:
    def __init__(self, suite: Suite, server: Server | None, timeout_seconds: float) -> None:
        self.suite = suite
        self.server = server
        self.timeout_seconds = timeout_seconds
        # A schema of its own, so that a run on someone's server touches nothing else.
        self.schema = f"benchmark_{suite.name}"
        self.connect()

    def connect(self) -> None:
        """Starts the server too, or starts it again, if it is ours."""
        if self.server:
            self.server.stop()
        self.connection = self.set_up(self.server.start() if self.server else psycopg.connect())

    def another_connection(self) -> psycopg.Connection[tuple[object, ...]]:
        info = self.connection.info
        return self.set_up(psycopg.connect(info.dsn, password=info.password))

    def set_up(
        self, connection: psycopg.Connection[tuple[object, ...]]
    ) -> psycopg.Connection[tuple[object, ...]]:
        connection.autocommit = True
        connection.prepare_threshold = None
        connection.execute(f"SET search_path = {self.schema}")
        connection.execute(f"SET statement_timeout = {round(self.timeout_seconds * 1000)}")
        return connection

    def load(self, design: str, chance: random.Random) -> Load:
        self.connection.execute(f"DROP SCHEMA IF EXISTS {self.schema} CASCADE")
        self.connection.execute(f"CREATE SCHEMA {self.schema}")
        start = time.perf_counter()
        for table in self.suite.tables:
            options = f"DISTRIBUTION = {table.distribution(design, chance)}"
            if design == "mixed":
                print(f"  {table.name}: {options}")
            with self.connection.transaction(), self.connection.cursor() as cursor:
                cursor.execute("SET LOCAL statement_timeout = 0")
                cursor.execute(f"CREATE TABLE {table.name} ({table.columns}) WITH ({options})")
                statement = f"COPY {table.name} FROM STDIN (FORMAT csv)"
                with self.suite.data(table).open("rb") as data, cursor.copy(statement) as copy:
                    while block := data.read(COPY_BLOCK_BYTES):
                        copy.write(block)
        seconds = time.perf_counter() - start
        disk_bytes = folder_bytes(self.server.data) if self.server else None
        return Load(seconds, disk_bytes, self.peak_memory())

    def query(self, sql: str) -> list[Row]:
        try:
            return list(self.connection.execute(sql).fetchall())
        except psycopg.OperationalError:
            if self.connection.broken:
                self.connect()
            raise

    def peak_memory(self) -> int | None:
        process = self.server.process if self.server else None
        return take_peak_memory(process.pid) if process else None
