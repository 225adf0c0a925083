"""A shard's directory: what is in it, whose it is, and the lock that keeps it to one process."""

import fcntl
import logging
import os
import secrets
import shutil
from pathlib import Path

from memshard.common.disk import Disk
from memshard.protos.errors import FailedPreconditionError
from memshard.shard.storage import documents
from memshard.shard.storage.keyring import CLUSTER_FILE, ClusterFile

logger = logging.getLogger(__name__)


class Identity(documents.Document):
    cluster_id: str
    shard: str
    volume: str
    epoch: int = 0
    """The last epoch that this directory claimed, or was about to."""
    replaces_epoch: int = 0
    """Set by a restore: the claim of another volume that this one may take over from."""
    replaces_through: int = 0
    """The last sequence of that volume's that the restore saw."""
    unchecked_after: int | None = None
    """Set by a start without the bucket: later writes count only if the bucket has no others."""


class Volume:
    def __init__(self, path: Path, disk: Disk) -> None:
        self.path, self.disk = path, disk
        self.identity_file = path / "shard.json"
        self.key_file = path / "keys"
        self.log = path / "log"
        self.db = path / "db"
        self.damage_mark = path / "db-is-damaged"
        self.scratch = path / "scratch"
        self._home_file = path / "home"
        self._lock: int | None = None

    def lock(self) -> None:
        self.disk.make_directory(self.path)
        # On the directory itself, so that a refused start leaves no file behind.
        self._lock = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.unlock()
            raise FailedPreconditionError(f"another process is using {self.path}") from None

    def unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def identity(self) -> Identity | None:
        if self.identity_file.exists():
            return documents.decode(Identity, self.identity_file.read_bytes(), self.identity_file)
        if self.db.exists() or self.log.exists():
            raise FailedPreconditionError(
                f"{self.path} holds data but no shard.json. If a restore into it was "
                "interrupted, empty it and restore again"
            )
        return None

    def require_identity(self) -> Identity:
        identity = self.identity()
        if identity is None:
            raise FailedPreconditionError(f"{self.path} is not a shard's directory: no shard.json")
        return identity

    def empty(self) -> None:
        """Undo a restore that failed."""
        for folder in (self.db, self.log):
            shutil.rmtree(folder, ignore_errors=True)
        for file in (self.key_file, self.path / CLUSTER_FILE):
            self.disk.remove(file)

    def check_owner(self, identity: Identity, shard: str, cluster: ClusterFile) -> None:
        if identity.cluster_id != cluster.cluster_id:
            raise FailedPreconditionError(
                f"{self.path} belongs to cluster {identity.cluster_id}, but the bucket is "
                f"cluster {cluster.cluster_id}'s: check --bucket"
            )
        if identity.shard != shard:
            raise FailedPreconditionError(f"{self.path} holds {identity.shard}, not {shard}")

    def save(self, identity: Identity, cluster: ClusterFile) -> None:
        home = self.home()
        self.keep_spare(cluster)
        self.disk.replace_file(self.identity_file, identity.encode())
        if home is not None:
            self.set_home(home)

    def keep_spare(self, cluster: ClusterFile) -> None:
        """Without this file no data key opens, and a bucket can be lost."""
        self.disk.replace_file(self.path / CLUSTER_FILE, cluster.encode())

    def spare_cluster(self) -> ClusterFile:
        file = self.path / CLUSTER_FILE
        return documents.decode(ClusterFile, file.read_bytes(), file)

    def home(self) -> str | None:
        """The bucket that last accepted these very files. None for a copy, which may be old."""
        if self._home_file.exists() and self.identity_file.exists():
            stamp, _, bucket = os.fsdecode(self._home_file.read_bytes()).partition(" ")
            if stamp == self._stamp():
                return bucket
        return None

    def set_home(self, bucket: str | None) -> None:
        text = "" if bucket is None else f"{self._stamp()} {bucket}"
        self.disk.replace_file(self._home_file, os.fsencode(text))

    def _stamp(self) -> str:
        # A tool that copies files cannot keep their change time.
        status = self.identity_file.stat()
        return f"{status.st_ino}-{status.st_ctime_ns}"

    def set_aside(self, folder: Path) -> None:
        if folder.exists():
            kept = self.path / f"set-aside-{folder.name}-{secrets.token_hex(4)}"
            self.disk.rename(folder, kept)
            self.disk.sync_directory(self.path)
            logger.warning("kept %s as %s; delete it when you no longer need it", folder, kept)


def new_identity(cluster: ClusterFile, shard: str) -> Identity:
    return Identity(cluster.cluster_id, shard, secrets.token_hex(16))
