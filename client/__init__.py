"""The SDK. It imports no server library."""
