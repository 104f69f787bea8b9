"""The places where files live. `base` has the contract that each one keeps."""
