"""Amazon S3, and the stores that speak its protocol."""

from filemover.backends.base import Store
from filemover.backends.s3.options import S3Options


class S3Connection(S3Options):
    """One bucket."""

    def connect(self) -> Store:
        # boto3 is slow to import, and reading a rules file does not need it.
        from filemover.backends.s3.login import open_bucket
        from filemover.backends.s3.store import S3Store

        return S3Store(open_bucket(self))
