"""Turning talk into facts, episodes and a profile, off the request path."""
