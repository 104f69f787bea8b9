"""The queries and actions behind the commands. They return data, and never print or exit."""
