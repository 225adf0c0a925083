from memshard.loadtest.engine import DAY_S, Engine

__all__ = ["DAY_S", "Engine"]
