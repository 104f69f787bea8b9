"""The steps `encrypt` and `decrypt`, with OpenPGP keys or with a shared key file."""

from filemover.steps.encryption.key_file import generate_key
from filemover.steps.encryption.steps import Decrypt, Encrypt

__all__ = ["Decrypt", "Encrypt", "generate_key"]
