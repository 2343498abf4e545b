"""A writer deletes its lock file before it lets go, and the next may arrive at any moment."""

import fcntl
from pathlib import Path

import pytest
from filelock import FileLock

from toyformer import InputError
from toyformer.runs.lock import lock_folder

FOLDER = Path("out")


@pytest.fixture(autouse=True)
def folder(own_folder):
    FOLDER.mkdir()


def assert_a_third_writer_is_refused():
    with pytest.raises(InputError, match="another command is writing"), lock_folder(FOLDER):
        pass


def test_a_writer_that_opened_the_file_just_before_its_deletion_holds_the_folder(monkeypatch):
    first = lock_folder(FOLDER)
    first.__enter__()

    def flock_once_the_first_has_left(*arguments):
        patch.undo()
        first.__exit__(None, None, None)
        fcntl.flock(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(fcntl, "flock", flock_once_the_first_has_left)
        with lock_folder(FOLDER, timeout=5):
            assert_a_third_writer_is_refused()


def test_a_writer_that_came_between_the_deletion_and_the_release_holds_the_folder(monkeypatch):
    second = lock_folder(FOLDER)

    def release_once_the_second_has_come(lock):
        patch.undo()
        second.__enter__()
        lock.release()

    with monkeypatch.context() as patch, lock_folder(FOLDER):
        patch.setattr(FileLock, "release", release_once_the_second_has_come)
    assert_a_third_writer_is_refused()
    second.__exit__(None, None, None)
