"""Object stores on loopback, with fake credentials."""

import base64
import contextlib
import json
import os
import socket
import subprocess
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


@dataclass
class Store:
    """An empty bucket at `url`. `env` is for deltafs, `options` for delta-rs and `remote` for rclone."""

    url: str
    endpoint: str
    env: dict[str, str]
    options: dict[str, str]
    remote: str

    def rclone(self, *args: str) -> str:
        command = ["rclone", "--config", os.devnull, "--use-server-modtime", *args]
        return subprocess.run(command, env=os.environ | self.env, check=True, capture_output=True, text=True).stdout

    def data_files(self, table: str) -> list[str]:
        """What a table's URL holds besides its log, as rclone lists it."""
        names = self.rclone("lsf", "-R", "--fast-list", "--files-only", table.replace(self.url, self.remote))
        return sorted(name for name in names.splitlines() if not name.startswith("_delta_log/"))


def _s3(endpoint: str) -> Store:
    settings = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "fake-access-key",
        "AWS_SECRET_ACCESS_KEY": "fake-secret-key",
        "AWS_REGION": "us-east-1",
    }
    isolated = {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull, "AWS_SESSION_TOKEN": ""}
    isolated |= {"AWS_ENDPOINT_URL_S3": endpoint, "AWS_CA_BUNDLE": "", "AWS_EC2_METADATA_DISABLED": "true"}
    keys = f"access_key_id={settings['AWS_ACCESS_KEY_ID']},secret_access_key={settings['AWS_SECRET_ACCESS_KEY']}"
    remote = f":s3,provider=Other,list_version=2,endpoint='{endpoint}',{keys}:lake"
    return Store("s3://lake", endpoint, settings | isolated, settings | {"AWS_ALLOW_HTTP": "true"}, remote)


def _free_ports(n: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(n)]


def _post(url: str) -> bytes:
    with urllib.request.urlopen(url, b"", timeout=300) as reply:
        return bytes(reply.read())


@contextlib.contextmanager
def _server(command: list[str], home: Path, env: dict[str, str], store: Store, port: int) -> Iterator[None]:
    """Runs a server, and makes the store's bucket once it listens on the port."""
    log = home / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=home, env=os.environ | env, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 120
        while True:
            try:
                socket.create_connection(("127.0.0.1", port)).close()
                store.rclone("mkdir", store.remote)
                break
            except (OSError, subprocess.CalledProcessError) as error:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start: {log.read_text()[-2000:]}") from error
                time.sleep(0.2)
        yield
    finally:
        process.kill()  # SeaweedFS takes half a minute over SIGTERM.
        process.wait()


@contextlib.contextmanager
def seaweedfs(home: Path) -> Iterator[Store]:
    servers = [f"{name}.{port}" for name in ("s3", "master", "volume", "filer") for port in ("port", "port.grpc")]
    ports = _free_ports(len(servers))
    command = ["weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3"]
    command += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.preStopSeconds=0"]
    command += [f"-{server}={port}" for server, port in zip(servers, ports, strict=True)]
    store = _s3(f"http://127.0.0.1:{ports[0]}")
    with _server(command, home, store.env, store, ports[0]):
        # The first write makes it grow volumes, and later ones wait some 20 s for that. A client
        # would time out and try again, and its first attempt could land after a test's delete.
        for n in range(3):
            store.rclone("copyto", __file__, f"{store.remote}/warm-up/{n}")
        store.rclone("purge", f"{store.remote}/warm-up")
        yield store


@contextlib.contextmanager
def azurite(home: Path) -> Iterator[Store]:
    account, key, [port] = "acct", base64.b64encode(b"fake-account-key").decode(), _free_ports(1)
    endpoint = f"http://127.0.0.1:{port}/{account}"
    command = ["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", str(port)]
    command += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]

    env = {"AZURE_STORAGE_ACCOUNT_NAME": account, "AZURE_STORAGE_ACCOUNT_KEY": key, "AZURE_STORAGE_ENDPOINT": endpoint}
    remote = f":azureblob,account={account},key='{key}',endpoint='{endpoint}':lake"
    store = Store("az://lake", endpoint, env, env | {"ALLOW_HTTP": "true"}, remote)
    with _server(command, home, {"AZURITE_ACCOUNTS": f"{account}:{key}"}, store, port):
        yield store


@dataclass
class SlowS3:
    """A store with 20 ms per request and 80 MB/s per connection, which holds one table."""

    store: Store
    table: str = "s3://lake/table"

    def load(self, table: Path) -> None:
        _post(f"{self.store.endpoint}/_load?{urllib.parse.urlencode({'dir': table})}")

    def traffic(self) -> dict[str, int]:
        """The requests, those of them for data files, and the bytes sent, since the last call."""
        return dict(json.loads(_post(f"{self.store.endpoint}/_counts")))


@contextlib.contextmanager
def slow_s3() -> Iterator[SlowS3]:
    command = ["go", "run", "-trimpath", "./scripts/slows3"]
    with subprocess.Popen(command, cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        if not server.stdout or not (endpoint := server.stdout.readline().strip()):
            raise RuntimeError("the slow S3 server did not start")
        yield SlowS3(_s3(endpoint))
