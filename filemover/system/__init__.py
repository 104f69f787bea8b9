"""The operating system's services for every layer: processes, streams, secrets and the log."""
