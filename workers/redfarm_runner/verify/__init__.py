"""Checks a binary against a reference that shares no code with the compiler."""
