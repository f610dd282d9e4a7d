"""A folder of scores appears whole, holds one job's rows, and keeps nothing of a job that was killed."""

import os
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pytest
from pyarrow import fs

import elemspark
from elemspark.lake.folder import new_folder
from elemspark.util.files import ArrowFiles
from tests.samples import planted, write


class Killed(BaseException):
    pass


@dataclass(frozen=True)
class Watched(ArrowFiles):
    """Real files, with a call before each change. Unless it `renames`, it is like an object store."""

    renames: bool = True
    before_change: object = field(default=lambda: None)

    def can_rename_to(self, folder):
        return self.renames and super().can_rename_to(folder)

    def __getattribute__(self, name):
        if name in ("write", "move", "delete", "rename_folder", "remove_if_empty"):
            self.before_change()
        return super().__getattribute__(name)


def job(root, name, renames, before_change=lambda: None):
    files = Watched(fs.LocalFileSystem(), renames=renames, before_change=before_change)
    with new_folder(files, str(root)) as folder:
        for part in ("a.parquet", "b.parquet", "c.parquet", "_SUCCESS"):
            files.write(f"{folder}/{part}", name.encode())


def parts_in(root):
    return [path.read_text() for path in root.glob("*.parquet")]


def at_step(step, action, and_after=False):
    steps, reached = count(), []

    def call():
        if (now := next(steps)) == step or (and_after and now > step):
            reached.append(now)
            action()

    return call, reached


def kill():
    raise Killed


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("renames", [True, False])
def test_a_kill_at_any_step_leaves_all_or_nothing_and_a_rerun_clears_it(tmp_path, renames, exists):
    for step in count():
        (root := tmp_path / str(step) / "scores").parent.mkdir()
        if exists:
            root.mkdir()
        dying, reached = at_step(step, kill, and_after=True)
        try:
            job(root, "first", renames, dying)
        except Killed:
            is_done = (root / "_SUCCESS").exists()
            assert parts_in(root) == ["first"] * 3 * is_done or not (renames or is_done)
            if not is_done:
                job(root, "second", renames)
                assert parts_in(root) == ["second"] * 3
                assert len(list(root.parent.rglob("*"))) == 5
        if not reached:
            assert step > 6
            return


@pytest.mark.parametrize("renames", [True, False])
def test_of_two_jobs_one_is_refused_wherever_they_meet(tmp_path, renames):
    for step in count():
        root, done = tmp_path / str(step) / "scores", []

        def attempt(name, *hook, root=root, done=done):
            try:
                job(root, name, renames, *hook)
                done.append(name)
            except elemspark.InputError as error:
                assert "--out" in str(error)

        meeting, reached = at_step(step, lambda attempt=attempt: attempt("second"))
        attempt("first", meeting)
        assert len(done) == 1 and parts_in(root) == done * 3
        assert len(list(root.parent.rglob("*"))) == 5
        if not reached:
            assert step > 6
            return


def test_the_users_own_folder_keeps_its_permissions_and_its_hidden_files(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    elemspark.fit(write(planted()[0], Path("t.parquet")), engine="local").save("lake")
    for name in ("private", "marked"):
        os.mkdir(name, 0o700)
    Path("marked/.keep").touch()
    for name in ("private", "marked"):
        cli("score", "t.parquet", "--model", "lake", "--out", name, "--engine", "local")
        assert os.stat(name).st_mode & 0o777 == 0o700 and len(list(Path(name).glob("*.parquet"))) == 1
    assert Path("marked/.keep").exists()
