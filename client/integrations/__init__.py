"""Thin layers that fit the SDK to other frameworks."""
