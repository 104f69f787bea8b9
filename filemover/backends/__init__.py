"""The kinds of store. `base` has the contract that every backend keeps."""
