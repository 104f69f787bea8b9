import pytest


@pytest.fixture(autouse=True)
def as_users_run_them(new_interpreters):
    """The examples use most backends and steps, so they show that each loads on its own."""
