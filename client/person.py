"""The profile, the episodes, and the jobs that learn them."""

from collections.abc import Iterable

from memshard.client.encoding import JsonObject, When
from memshard.client.results import Episode, Job, Profile
from memshard.client.scope import Scope
from memshard.client.steps import Page, Steps, listing, operation


class Person(Scope):
    @operation
    def profile(self) -> Steps[Profile]:
        return Profile((yield from self._call("GetProfile")))

    @operation
    def update_profile(
        self,
        *,
        name: str | None = None,
        time_zone: str | None = None,
        summary: str | None = None,
        preferences: JsonObject | None = None,
        attributes: JsonObject | None = None,
        if_version: int | None = None,
    ) -> Steps[Profile]:
        """Change the given parts. The dicts are merged in, where None removes a key.

        With `if_version`, raise `VersionConflictError` if someone has changed it since.
        """
        call = self._call(
            "UpdateProfile",
            name=name,
            time_zone=time_zone,
            summary=summary,
            preferences_json=preferences,
            attributes_json=attributes,
            if_version=if_version,
        )
        return Profile((yield from call))

    @listing
    def profile_versions(self, *, page_size: int | None = None) -> Steps[Page[Profile]]:
        """Newest first."""
        return self._list("ListProfileVersions", "versions", Profile, page_size=page_size)

    @operation
    def compile_profile(self) -> Steps[Profile]:
        """Write the profile's narrative again now."""
        return Profile((yield from self._call("CompileProfile", self._session.long)))

    @operation
    def add_episode(
        self,
        summary: str,
        *,
        kind: str | None = None,
        themes: Iterable[str] | None = None,
        at: When | None = None,
        grave: bool = False,
        pinned: bool = False,
    ) -> Steps[Episode]:
        """Record an "event", "situation" or "pattern". A grave one is in every recall."""
        if isinstance(themes, Iterable):
            themes = [themes] if isinstance(themes, str) else list(themes)
        call = self._call(
            "AddEpisode",
            summary=summary,
            kind=kind,
            themes=themes,
            at=at,
            grave=grave,
            pinned=pinned,
            agent=self._session.agent,
        )
        return Episode((yield from call))

    @operation
    def resolve_episode(self, id: str, *, at: When | None = None) -> Steps[Episode]:
        return Episode((yield from self._call("UpdateEpisode", id=id, resolved=True, at=at)))

    @operation
    def update_episode(
        self, id: str, *, resolved: bool | None = None, pinned: bool | None = None
    ) -> Steps[Episode]:
        """Pin or unpin an episode, or reopen it with `resolved=False`."""
        call = self._call("UpdateEpisode", id=id, resolved=resolved, pinned=pinned)
        return Episode((yield from call))

    @listing
    def episodes(self, *, page_size: int | None = None) -> Steps[Page[Episode]]:
        """Oldest first."""
        return self._list("ListEpisodes", "episodes", Episode, page_size=page_size)

    @listing
    def jobs(self, *, page_size: int | None = None) -> Steps[Page[Job]]:
        """Unfinished, failed and recently finished jobs, oldest first."""
        return self._list("ListJobs", "jobs", Job, page_size=page_size)

    @operation
    def retry_job(self, id: str) -> Steps[Job]:
        """Queue a failed job again."""
        return Job((yield from self._call("RetryJob", id=id)))
