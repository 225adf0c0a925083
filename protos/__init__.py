"""The API definition and the wire rules that SDK, router and shard share."""
