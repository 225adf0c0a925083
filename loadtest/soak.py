"""Run checked traffic against a real cluster on loopback, while all its background work runs and
its processes, bucket and model fail. Exits with 1 if a promise is broken.
"""

import argparse
import asyncio
import contextlib
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from memshard.client.clients import AsyncClient
from memshard.loadtest.harness import machine, positive, progress
from memshard.loadtest.scripted_model import ScriptedModel
from memshard.loadtest.soak_faults import PATIENCE_S, Faults, Site
from memshard.loadtest.soak_history import Team, Violation
from memshard.loadtest.soak_traces import Usage, faults_in_files, faults_in_log, middle_and_end
from memshard.protos.errors import MemshardError

_TENANTS, _TEAMS = 3, 6
_CALLS_PER_S = 30
# A shorter run is still filling its scopes and caches when it ends.
_MINUTES_TO_LEVEL = 10
_MUST_HAPPEN = ("archived scopes", "archive packs", "purges", "moved scopes", "snapshots")


class Soak:
    def __init__(self, site: Site, seed: int) -> None:
        self._site, self._seed = site, seed
        self._faults = Faults(site, seed)
        self._ended = asyncio.Event()
        self._counters: dict[tuple[str, str], float] = {}
        self._clients: list[AsyncClient] = []
        self._teams: list[list[Team]] = []
        self.usage = Usage(site)
        self.work: Counter[str] = Counter()
        self.violations: list[str] = []

    async def run(self, minutes: float, *, plant: bool) -> None:
        async with contextlib.AsyncExitStack() as stack:
            for tenant in range(_TENANTS):
                key = await self._site.admin("CreateKey", tenant=f"tenant-{tenant}", role="write")
                client = self._site.server.async_client(api_key=key.secret, timeout=PATIENCE_S)
                self._clients.append(await stack.enter_async_context(client))
                self._teams.append([Team(client, tenant, n, self._seed) for n in range(_TEAMS)])
            teams = [team for teams in self._teams for team in teams]
            async with asyncio.TaskGroup() as group:
                for number, team in enumerate(teams):
                    group.create_task(self._call(team, random.Random(self._seed + number)))
                group.create_task(self._archive())
                group.create_task(self._watch())
                with self._noting():
                    await self._faults.run(time.monotonic() + 60 * minutes, plant=plant)
                self._ended.set()
            if not self.violations:
                await asyncio.gather(*map(self._check_listing, self._clients, self._teams))
        self.work += sum((team.done for team in teams), self._faults.done)
        self.work.update(self.usage.seen_in_bucket())
        must_happen = [*_MUST_HAPPEN]
        if minutes >= _MINUTES_TO_LEVEL:
            must_happen.append("snapshots pruned")
            self.violations += self.usage.growth()
        self.violations += (f"the run had no {what}" for what in must_happen if not self.work[what])

    async def _call(self, team: Team, chance: random.Random) -> None:
        """A team stops at its first violation, after which its history is unknown."""
        with self._noting():
            while await self._goes_on_after(chance.expovariate(_CALLS_PER_S / _TENANTS / _TEAMS)):
                await team.step()
            give_up = time.monotonic() + PATIENCE_S
            for scope in team.scopes:
                while not await team.has_learned(scope):
                    if time.monotonic() > give_up:
                        raise Violation(f"the jobs of {scope.prefix} never finish")
                    await asyncio.sleep(0.5)
                await team.audit(scope)

    async def _check_listing(self, client: AsyncClient, teams: list[Team]) -> None:
        with self._noting():
            listed = {(scope.kind, scope.id) for scope in await client.scopes(page_size=7)}
            for scope in (scope for team in teams for scope in team.scopes):
                if scope.marks("message") and (scope.memory.kind, scope.memory.id) not in listed:
                    raise Violation(f"acknowledged data lost: {scope.prefix} is not listed")

    async def _archive(self) -> None:
        while await self._goes_on_after(4 * self._site.pace_s):
            with self._noting():
                await self._site.admin("Archive")
                await self._count()

    async def _watch(self) -> None:
        while await self._goes_on_after(self._site.pace_s):
            self._site.model.requests.clear()
            await asyncio.to_thread(self.usage.sample)
            with self._noting():
                await self._count()

    async def _count(self) -> None:
        """A shard's counters start over with its process, so these sums are lower bounds."""
        for shard in (await self._site.admin("GetCluster")).shards:
            for what, name in (
                ("archived scopes", "scopes_archived_total"),
                ("purges", "scopes_purged_total"),
                ("moved scopes", "scopes_taken_total"),
                ("jobs done", "jobs_done_total"),
                ("jobs retried", "jobs_retried_total"),
            ):
                if name in shard.stats:
                    now, before = shard.stats[name], self._counters.get((shard.name, name), 0)
                    self.work[what] += int(now - before if now >= before else now)
                    self._counters[shard.name, name] = now

    async def _goes_on_after(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._ended.wait(), seconds)
        return not self._ended.is_set()

    @contextlib.contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except (Violation, MemshardError) as error:
            failed = f"a call ended in {error.reason}: " if isinstance(error, MemshardError) else ""
            self.violations.append(f"{failed}{error}")
            progress(f"{time.strftime('%X')} {self.violations[-1]}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m memshard.loadtest.soak", description=__doc__)
    add = parser.add_argument
    add("--minutes", type=positive(float), default=15, help="of traffic and faults (15)")
    add("--seed", type=int, default=1, help="of the calls and faults, not of their timing (1)")
    add("--plant", action="store_true", help="roll all disks back once: the run must then fail")
    flags = parser.parse_args()
    # Like Ctrl-C, so that the server is stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory = Path(tempfile.mkdtemp(prefix="memshard-soak-"))
    progress(f"soaking for {flags.minutes:g} minutes in {directory}")
    with ScriptedModel() as model:
        site = Site(directory, model, pace_s=min(max(flags.minutes, 0.8), 5))
        soak = Soak(site, flags.seed)
        with site.server as server:
            try:
                asyncio.run(soak.run(flags.minutes, plant=flags.plant))
            finally:
                server.stop()
                (directory / "server.log").write_text(server.log, encoding="utf-8")
            soak.violations += (*faults_in_log(server.log), *faults_in_files(site.kept))
    print(f"{flags.minutes:g} minutes, seed {flags.seed}, {machine()}")
    for what, count in sorted(soak.work.items()):
        print(f"{count:>9,}  {what.replace('_', ' ')}")
    for (name, unit), values in soak.usage.series.items():
        middle, end = middle_and_end(values)
        print(f"{name}: {middle:.1f} {unit} in the middle, {end:.1f} at the end")
    if soak.violations:
        sys.exit("\n".join([*soak.violations, f"FAILED. The data and log are in {directory}"]))
    shutil.rmtree(directory)
    print("passed")


if __name__ == "__main__":
    main()
