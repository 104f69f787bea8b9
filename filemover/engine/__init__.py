"""Scans the rules' sources, and moves the files that it finds."""
