"""Several hosts: Procrastinate's jobs spread the scans and batches, and the journal fences them."""
