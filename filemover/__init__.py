"""Moves files by rules, and never loses, duplicates or half-delivers one."""
