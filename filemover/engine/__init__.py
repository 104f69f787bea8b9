"""Finds files and takes each one on its journey."""
