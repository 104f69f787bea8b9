"""Imports paramiko without `invoke`, which would add a tenth to the time of a start.

paramiko needs it only for `Match exec` in ssh_config. If a plug-in reads that, it is loaded then.
"""

import sys
from importlib import import_module
from types import ModuleType


class _LoadedOnUse(ModuleType):
    def __getattr__(self, name: str) -> object:
        return getattr(import_module(self.__name__), name)


if "invoke" not in sys.modules:
    sys.modules["invoke"] = _LoadedOnUse("invoke")
    try:
        import_module("paramiko")
    finally:
        del sys.modules["invoke"]
