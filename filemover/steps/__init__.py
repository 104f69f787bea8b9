"""What can happen to a file on its way. `base` has the contract that each step keeps."""
