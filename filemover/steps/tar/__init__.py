"""Tar archives: the step `untar`, and a writer for bundles."""
