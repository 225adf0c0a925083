"""Erase, purge and the archive of idle scopes.

A key is destroyed only after the entry that makes it needless is in the bucket. That entry also
notes the debt, so a crash or an outage delays the destruction but cannot cancel it.
"""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from memshard.common.background import for_each
from memshard.shard.storage import images, log_format, receipts, tables
from memshard.shard.storage.scope_rows import Generation, Receipt, ScopeRows
from memshard.shard.storage.tables import Changes

if TYPE_CHECKING:
    from memshard.shard.storage.scopes import Scopes


class Lifecycle:
    def __init__(self, scopes: "Scopes") -> None:
        self._scopes = scopes
        self._store, self._writer, self._backup = scopes.store, scopes.writer, scopes.backup

    async def make_ready(self, scope: ScopeRows) -> None:
        async with self._scopes.exclusive(scope.name):
            if not scope.closed:
                await self._bring_back(scope)

    async def erase(self, scope: ScopeRows, receipt: Receipt | None) -> None:
        """The caller has put a hold on the scope."""
        name = scope.name
        try:
            async with self._scopes.exclusive(name):
                # With the bucket down, fail here, while the scope is still whole.
                await self._backup.check_claim()
                erased = scope.head.generation if scope.head else tables.NO_GENERATION
                changes: Changes = {tables.DOOMED + name: erased}
                if receipt is not None:
                    now = self._scopes.clock()
                    changes.update([receipts.encode(self._scopes.keyring, name, *receipt, now)])
                await scope.finish(None, changes, log_format.ERASE, tables.scope_spans(name))
                await self.destroy_old_keys(name)
        finally:
            scope.release()

    async def destroy_old_keys(self, name: bytes) -> None:
        """Pay the debt of an erase or purge, if there is one. The caller has the scope's lock."""
        erased = self._store.get(tables.DOOMED + name)
        if erased is None:
            return
        scopes, bucket = self._scopes, self._scopes.bucket
        await self._backup.ship()
        await self._backup.check_claim()
        if erased not in (b"", tables.NO_GENERATION):
            path = scopes.history.tombstone_path(self._store.sequence, name, erased)
            await bucket.put(path, b"")
        await self._backup.keys.single_out(name)
        head = self._store.head(name)
        kept = head.generation if head else tables.NO_GENERATION
        # Local first, so that nothing is left to upload again.
        await self._writer.run(lambda: scopes.keys.destroy(name, keep=kept))
        for path in await bucket.list(tables.keys_folder(name)):
            if path != tables.key_path(name, kept):
                await bucket.delete(path, shred=True)
        blobs = await bucket.list(tables.scope_folder(name))
        kept_folder = tables.generation_folder(name, kept)
        await for_each(bucket.delete, [path for path in blobs if not path.startswith(kept_folder)])
        await self._writer.add({tables.DOOMED + name: None}, name=name)

    async def purge(self, scope: ScopeRows) -> bool:
        """Commits go on meanwhile, and what they change is copied again at the switch."""
        async with self._scopes.exclusive(scope.name):
            scope.check_open()
            if not (scope.exists and self._scopes.owns(scope.name)):
                return False
            await self._backup.check_claim()
            await self._bring_back(scope)
            self._writer.check_room()
            old = scope.current()
            assert scope.head is not None
            # If this purge is interrupted, the mark brings on another, which also cleans up.
            changes = scope.set_head(replace(scope.head, purge_at=self._scopes.clock()))
            new = scope.new_generation(changes)
            started = scope.queue(changes, ranges=_other_generations(scope.name, old)).done
            scope.changed, scope.forgot = set(), False
            try:
                await started
                for page in self._store.pages(old.prefix):
                    self._writer.check_room()
                    copies = dict(
                        _reseal(old, new, key, old.sealer.open(key, v)) for key, v in page
                    )
                    await self._writer.add(copies, name=scope.name)
                await self._scopes.packs.reseal(scope.name, old, new)
                self._switch(scope, old, new)
            finally:
                scope.changed = None
            await scope.drain()
            await self.destroy_old_keys(scope.name)
            return True

    def _switch(self, scope: ScopeRows, old: Generation, new: Generation) -> None:
        scope.check_open()
        assert scope.head is not None and scope.changed is not None
        changes = dict(
            _reseal(old, new, key, scope.open(old, key))
            for key in scope.changed
            if key.startswith(old.prefix)
        )
        # What was forgotten during the copy is in the log under the new key too.
        again_at = self._scopes.clock() + self._scopes.purge_delay_s if scope.forgot else None
        changes.update(scope.set_head(replace(scope.head, generation=new.id, purge_at=again_at)))
        changes[tables.DOOMED + scope.name] = b""
        derived = tables.span(tables.DERIVED + scope.name)
        scope.queue(changes, log_format.PURGE, [*_other_generations(scope.name, new), derived])
        scope.generation = new

    async def archive(self, name: bytes) -> bool:
        """Move a scope to the bucket if it is idle, and stays so while it is copied."""
        async with self._scopes.exclusive(name):
            scope = self._scopes.get(name)
            await scope.drain()
            head = scope.head
            if head is None or not (scope.is_ready and self.is_idle(name, head)):
                return False
            changed = scope.changed = set()
            try:
                await scope.drain()
                await self._backup.ship()
                folder = await images.write_image(self._scopes, name, head)
            finally:
                scope.changed = None
            if changed or not (scope.is_ready and self._scopes.owns(name)):
                await self._writer.add(self._writer.garbage(folder))
                return False
            label = self._store.get(scope.current().rows + tables.LABEL_ROW)
            stub = replace(head, idle_image=folder, idle_label=label)
            await scope.finish(stub, {}, log_format.WRITE, tables.scope_spans(name))
            return True

    def is_idle(self, name: bytes, head: tables.Head) -> bool:
        now = self._scopes.clock()
        # Work that is due would only fetch the scope straight back.
        has_work = head.purge_at is not None or (head.wake_at is not None and head.wake_at <= now)
        return (
            head.idle_image is None
            and head.used_at <= now - self._scopes.idle_s
            and not has_work
            and self._scopes.owns(name)
        )

    async def _bring_back(self, scope: ScopeRows) -> None:
        head = scope.head
        if head is None:
            await self.destroy_old_keys(scope.name)
        elif scope.generation is None:
            await self._scopes.fetch_key(scope.name, head.generation)
            if folder := head.idle_image:
                image = await images.read_manifest(self._scopes.bucket, scope.name, folder)
                await images.load_rows(self._scopes, folder, image)
                scope.check_open()
                now = self._scopes.clock()
                woken = scope.set_head(replace(head, idle_image=None, idle_label=None, used_at=now))
                scope.queue(woken | self._writer.garbage(folder))
        scope.refresh()


def _other_generations(name: bytes, kept: Generation) -> list[tables.Range]:
    first, end = tables.span(tables.ROWS + name)
    return [(first, kept.prefix), (tables.span(kept.prefix)[1], end)]


def _reseal(
    old: Generation, new: Generation, key: bytes, value: bytes | None
) -> tuple[bytes, bytes | None]:
    moved = new.prefix + key[len(old.prefix) :]
    return moved, None if value is None else new.sealer.seal(moved, value)
