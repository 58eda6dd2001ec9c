"""Servers of a test's own, on free ports of 127.0.0.1."""

import os
import secrets
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

from tests.waiting import eventually


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def client(env):
    import boto3
    from botocore.config import Config

    keys = {name.lower(): env[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    once = Config(retries={"total_max_attempts": 1}, region_name="us-east-1")
    return boto3.client("s3", endpoint_url=env["AWS_ENDPOINT_URL"], config=once, **keys)


@contextmanager
def seaweedfs(folder):
    """Yields the environment for its one bucket, `rankloop`."""
    from botocore.exceptions import BotoCoreError, ClientError

    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    env = {"AWS_ACCESS_KEY_ID": "rankloop", "AWS_SECRET_ACCESS_KEY": secrets.token_hex(20)}
    env |= {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}", "AWS_EC2_METADATA_DISABLED": "true"}
    command = ["weed", "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0"]
    command += ["-master.peers=none", "-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=64"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with (
        (folder / "log.txt").open("w") as log,
        subprocess.Popen(command, env=os.environ | env, cwd=folder, stdout=log, stderr=log) as server,
    ):
        s3 = client(env)

        def works():
            assert server.poll() is None, (folder / "log.txt").read_text()[-2000:]
            with suppress(BotoCoreError, ClientError):
                s3.create_bucket(Bucket="rankloop")
            with suppress(BotoCoreError, ClientError):
                return s3.put_object(Bucket="rankloop", Key="ready", Body=b"yes")

        try:
            eventually(works)
            yield env
        finally:
            server.kill()
