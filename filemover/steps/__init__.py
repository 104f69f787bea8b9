"""The steps that change a file on its way. `base` has the contract that every step keeps."""
