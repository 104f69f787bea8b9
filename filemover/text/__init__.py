"""The parsers and formatters of names, patterns, templates and units."""
