"""What keeps the engine running unattended."""
