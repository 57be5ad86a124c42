"""MinIO, Azurite, compute nodes and a mock of Azure's token service, all on loopback."""

import base64
import json
import os
import socket
import subprocess
import threading
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import BINARY, eventually

TOOLS = Path(os.environ["LAKE_TOOLS"])
S3_KEY, S3_SECRET = "tester", "s3-secret-key"
AZURE_KEY = base64.b64encode(b"azure-account-key").decode()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(command, variables, folder, is_ready):
    variables = {"PATH": f"{TOOLS}/programs/bin:/usr/bin:/bin", "HOME": str(folder), **variables}
    process = subprocess.Popen(command, env=variables, cwd=folder, stdout=subprocess.DEVNULL)

    def answers():
        assert process.poll() is None, f"{command[0]} ended"
        try:
            is_ready().close()
        except OSError:
            return False
        return True

    try:
        eventually(answers)
        yield process
    finally:
        process.kill()
        process.wait()


def minio(folder, port):
    variables = {"MINIO_ROOT_USER": S3_KEY, "MINIO_ROOT_PASSWORD": S3_SECRET}
    variables |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    command = ["minio", "server", "--quiet", f"--address=127.0.0.1:{port}", "data"]
    return running(
        command,
        variables,
        folder,
        lambda: opener.open(f"http://127.0.0.1:{port}/minio/health/cluster"),
    )


def azurite(folder, port):
    command = [
        f"{TOOLS}/node/node_modules/.bin/azurite-blob",
        "--blobHost",
        "127.0.0.1",
        "--blobPort",
        str(port),
    ]
    command += ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
    variables = {"AZURITE_ACCOUNTS": f"acme:{AZURE_KEY}"}
    return running(
        command, variables, folder, lambda: socket.create_connection(("127.0.0.1", port))
    )


def compute_node(folder, port):
    """For the server in this folder."""
    command = [BINARY, "compute", "--config=config.toml", f"--listen=127.0.0.1:{port}"]
    return running(
        [*command, f"--cache-dir=cache{port}"],
        {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")},
        folder,
        lambda: socket.create_connection(("127.0.0.1", port)),
    )


class TokenService(BaseHTTPRequestHandler):
    """Gives one client a token, and serves one blob to its bearer. Azurite would need HTTPS."""

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        headers |= {
            "Content-Length": len(body),
            "ETag": '"1"',
            "Last-Modified": self.date_time_string(),
        }
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/tenant/oauth2/v2.0/token" and {
            "client_id=app",
            "client_secret=right",
        } <= set(form.split("&")):
            self.reply(200, json.dumps({"access_token": "token", "expires_in": 3600}).encode())
        else:
            self.reply(401, form.encode())

    def do_GET(self):
        if self.headers["Authorization"] != "Bearer token":
            self.reply(403)
        else:
            self.reply(206 if self.headers["Range"] else 200, b"7,x\n", Content_Range="bytes 0-3/4")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def token_service():
    with ThreadingHTTPServer(("127.0.0.1", 0), TokenService) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
