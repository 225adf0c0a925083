"""What an operator can tune in a shard's storage."""

from dataclasses import dataclass
from pathlib import Path

from memshard.common.settings import setting
from memshard.protos.errors import InvalidArgumentError


@dataclass(frozen=True)
class MasterKeySettings:
    master_key: str = setting("", "The master key: 32 random bytes in base64.", secret=True)
    master_key_file: Path | None = setting(None, "A file that holds the master key.")


@dataclass(frozen=True)
class StorageSettings(MasterKeySettings):
    archive_after_days: float = setting(90.0, "Move what was unused this long to the bucket.")
    purge_after_hours: float = setting(12.0, "Destroy forgotten data this long after; at most 23.")
    log_ship_interval_s: float = setting(2.0, "How often new log is copied to the bucket.")
    log_segment_kb: int = setting(16 * 1024, "Start a new log file at this size.")
    snapshot_interval_hours: float = setting(6.0, "How often a changed shard uploads a snapshot.")
    backup_keep_days: float = setting(7.0, "How far back a shard can be restored.")
    disk_reserve_mb: int = setting(128, "Refuse writes when less than this is free on the disk.")
    rocksdb_cache_mb: int = setting(32, "RocksDB's block cache in each shard.")
    restore_if_empty: bool = setting(
        False, "Given an empty directory and a shard name in use, restore it from the bucket."
    )
    start_without_bucket: bool = setting(
        False, "Start during a bucket outage. You vouch that --data is no older state of the shard."
    )

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, int | float) and not value >= 0:
                raise InvalidArgumentError(f"--{name.replace('_', '-')} must not be negative")
        if self.purge_after_hours > 23:
            raise InvalidArgumentError("--purge-after-hours must be at most 23")
        if not self.log_ship_interval_s:
            raise InvalidArgumentError("--log-ship-interval-s must be above zero")
