"""The memshard command."""
