"""Moves files by rules, and never loses, doubles or half-delivers one."""
