"""Frozen values that every part of redfarm shares, and their validation."""
