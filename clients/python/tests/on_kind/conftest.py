"""tests/kind/agents/python.rs runs these tests, and names the cluster and the program."""

import os

import pytest

import breakfix


@pytest.fixture(scope="session")
def url():
    with breakfix.connect(os.environ["BREAKFIX_CONTEXT"], binary=os.environ["BREAKFIX_BINARY"]) as url:
        yield url
