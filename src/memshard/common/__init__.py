"""What routers and shards both need."""
