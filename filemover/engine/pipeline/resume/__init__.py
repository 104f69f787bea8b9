"""Going on with a large transfer after a break, where the bytes are sure to be the same."""
