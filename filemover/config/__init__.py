"""Reads a rules file, and says where it is wrong."""
