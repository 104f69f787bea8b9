"""Tests and a memory backend for the authors of backends. They need `filemover[testing]`."""

import pytest

# pytest shows the values in a failed assertion only for test files and for modules named here.
pytest.register_assert_rewrite("filemover.testing.contract")
