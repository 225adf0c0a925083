"""A token bucket for each tenant, which holds one second of calls."""

import math

from memshard.protos.errors import OverloadedError


class RateLimit:
    def __init__(self, calls_per_s: float) -> None:
        self._calls_per_s = calls_per_s
        self._step_s = 1 / calls_per_s
        self._burst_s = max(1.0 - self._step_s, 0.0)
        # When each tenant's bucket is full again. Tenants come from keys, so they are few.
        self._full_at: dict[str, float] = {}

    def take(self, tenant: str, now: float) -> None:
        full_at = max(self._full_at.get(tenant, now), now)
        if (wait_s := full_at - now - self._burst_s) > 1e-9:
            raise OverloadedError(
                f"this tenant is past its limit of {self._calls_per_s:g} calls a second",
                retry_after_ms=math.ceil(wait_s * 1000),
            )
        self._full_at[tenant] = full_at + self._step_s
