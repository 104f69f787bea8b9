"""The stages that put a batch's files at a target, or find out whether they are there."""
