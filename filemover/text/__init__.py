"""Parses and formats names, patterns, templates and units."""
