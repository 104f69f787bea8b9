"""The stages that a batch of transfers goes through. `process.py` has their order."""
