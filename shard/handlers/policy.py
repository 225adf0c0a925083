"""What handlers need beyond the scope itself."""

from dataclasses import dataclass

from memshard.shard.learn.learners import Learners

# Waiting lets one extraction read several turns. A model call is worth a longer wait.
_RULES_GATHER_S, _MODEL_GATHER_S = 1.0, 2.0


@dataclass(frozen=True, slots=True)
class Policy:
    learners: Learners
    review_threshold: float

    @property
    def gather_s(self) -> float:
        return _MODEL_GATHER_S if self.learners.uses_model else _RULES_GATHER_S
