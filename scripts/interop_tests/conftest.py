import contextlib
import itertools

import pytest

from harness import deltafs, peers


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    session = peers.start_spark(tmp_path_factory.mktemp("spark"))
    yield session
    session.stop()


@pytest.fixture
def duck():
    with peers.duck() as connection:
        yield connection


@pytest.fixture
def mount(tmp_path):
    """mount(source, *flags, env=None) mounts until the test ends, each time with a cache and state of its own."""
    homes = (tmp_path / f"home{n}" for n in itertools.count())
    with contextlib.ExitStack() as stack:
        yield lambda source, *flags, env=None: stack.enter_context(deltafs.mount(source, next(homes), *flags, env=env))
