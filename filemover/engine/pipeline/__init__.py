"""What happens to a batch of files, from its claim to its conclusion. Start at `process_batch`."""
