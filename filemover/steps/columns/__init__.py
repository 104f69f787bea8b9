"""The step `edit_columns`."""

from filemover.steps.columns.step import EditColumns

__all__ = ["EditColumns"]
