"""The records of transfers and deliveries, and every change to them. No I/O, clock or threads."""
