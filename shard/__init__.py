"""The process that owns a part of the ring: its storage, memory rules, recall and learning."""
