"""The stateless front: authenticates, limits, and forwards each call to its shard."""
