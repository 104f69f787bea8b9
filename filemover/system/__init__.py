"""What every layer needs of the operating system: processes, streams, secrets and the log."""
