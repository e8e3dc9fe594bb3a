"""A real S3 server, SeaweedFS, on loopback."""

import json
import os
import random
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.farm import wait_for

KEY, SECRET = "redfarm-test", "not-a-real-secret-key"
BUCKET = "farm"


def spare_ports(count):
    """Below the range from which Linux picks, so that no other test's connection takes one."""
    ports = []
    with ExitStack() as held:
        while len(ports) < count:
            port = random.SystemRandom().randrange(10_000, 32_000)
            with suppress(OSError):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
                ports.append(port)
    return ports


@contextmanager
def running_s3():
    """Gives a `client`, and the `environment` in which redfarm sees this server and no other."""
    parts = [f"{p}.port{g}" for p in ("master", "volume", "filer", "s3") for g in ("", ".grpc")]
    ports = dict(zip(parts, spare_ports(len(parts)), strict=True))
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    environment = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_SESSION_TOKEN": "",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with tempfile.TemporaryDirectory(prefix="redfarm-s3-") as folder:
        keys = [{"accessKey": KEY, "secretKey": SECRET}]
        identity = {"name": "test", "credentials": keys, "actions": ["Admin"]}
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            *("weed", "server", "-s3", f"-dir={folder}", f"-s3.config={folder}/s3.json"),
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=32"),
            *("-volume.minFreeSpace=100MiB", "-s3.port.iceberg=0"),
            *(f"-{part}.localSocket={folder}/{part}.sock" for part in ("filer", "s3")),
            *(f"-{part}={port}" for part, port in ports.items()),
        ]
        log = Path(folder, "log")
        with (
            log.open("w") as output,
            subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process,
        ):
            try:
                client = _client(endpoint)

                def takes_objects():
                    assert process.poll() is None, log.read_text()
                    with suppress(BotoCoreError, ClientError):
                        client.create_bucket(Bucket=BUCKET)
                    with suppress(BotoCoreError, ClientError):
                        return client.put_object(Bucket=BUCKET, Key="ready", Body=bytes(5000))

                wait_for(takes_objects)
                yield SimpleNamespace(client=client, environment=environment, process=process)
            finally:
                process.kill()
                for port in ports.values():  # SeaweedFS has no flag to put these elsewhere.
                    for path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                        path.unlink(missing_ok=True)


def _client(endpoint):
    return botocore.session.Session().create_client(
        "s3",
        endpoint_url=endpoint,
        region_name="us-east-1",
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
        config=Config(retries={"total_max_attempts": 1}, proxies={}, defaults_mode="legacy"),
    )
