"""Files that go together: bundles, the files of `with`, and manifests."""
