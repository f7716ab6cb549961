"""`connect` around a script that stands in for the program."""

import subprocess
import sys

import pytest

import breakfix


@pytest.fixture
def program(tmp_path):
    """It holds a FIFO open for as long as it runs."""
    subprocess.run(["mkfifo", tmp_path / "alive"], check=True)
    script = tmp_path / "my breakfix"
    script.write_text(
        """#!/bin/sh
        case $4 in --context=wrong*) echo "error: no context $4" >&2; exit 2 ;; esac
        echo "context any is at http://127.0.0.1:4567" >&2
        exec sleep 600 >"$(dirname "$0")/alive"
        """
    )
    script.chmod(0o755)
    return script


def await_exit(alive):
    subprocess.run(["cat"], stdin=alive, timeout=60, check=True)


def test_it_stops_with_its_block(program):
    with breakfix.connect(binary=str(program)) as url:
        alive = program.with_name("alive").open()
    assert url == "http://127.0.0.1:4567"
    await_exit(alive)


def test_it_stops_when_python_is_killed(program):
    script = "import breakfix, sys\nwith breakfix.connect(binary=sys.argv[1]): input()"
    with subprocess.Popen([sys.executable, "-c", script, program], stdin=subprocess.PIPE) as python:
        alive = program.with_name("alive").open()
        python.kill()
    await_exit(alive)


def test_a_failure_to_start_names_its_cause(program):
    for options, words in [
        ({"context": "wrong $(id)", "binary": str(program)}, r"no context --context=wrong \$\(id\)"),
        ({"binary": "/nowhere"}, "cannot find the program '/nowhere'"),
    ]:
        with pytest.raises(breakfix.UnreachableError, match=words), breakfix.connect(**options):
            pass
