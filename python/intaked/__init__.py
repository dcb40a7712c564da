"""Validates and cleanses data files with the engine of the intaked daemon."""

from intaked._check import RefusedError, Result, read, validate
from intaked._native import ChangedError, Profile, ProfileError

__all__ = ["ChangedError", "Profile", "ProfileError", "RefusedError", "Result", "read", "validate"]
