"""Sealed, durable rows per scope. Nothing here knows what a row means."""
