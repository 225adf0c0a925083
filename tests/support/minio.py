"""A real S3 server on loopback, with dummy keys."""

import contextlib
import os
import socket
import subprocess
import time

from memshard.common.bucket import BucketSettings


@contextlib.contextmanager
def running_minio(directory):
    """Yields the process, and the settings of its one empty bucket."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # MinIO takes a top-level folder of its drive for a bucket.
    (directory / "drive" / "memories").mkdir(parents=True)
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(directory),
        "MINIO_ROOT_USER": "dummykey",
        "MINIO_ROOT_PASSWORD": "dummysecret",
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}"]
    command += ["--certs-dir", directory / "certs", directory / "drive"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            _wait_until_ready(process, port)
            yield (
                process,
                BucketSettings(
                    bucket="s3://memories",
                    bucket_endpoint=f"http://127.0.0.1:{port}",
                    bucket_access_key="dummykey",
                    bucket_secret_key="dummysecret",
                ),
            )
        finally:
            process.kill()


def _wait_until_ready(process, port):
    for _ in range(600):
        assert process.poll() is None, "MinIO exited"
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1) as http:
            http.sendall(b"GET /minio/health/cluster HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
            if b" 200 " in http.recv(64):
                return
        time.sleep(0.1)
    raise AssertionError("MinIO did not become ready")
