"""`rollback` loses no file, and writes none outside the bundle."""

import json
import os
import shutil
import sqlite3
from base64 import b64decode
from contextlib import closing

import pytest
from harness import case, git, python

import seatrial
from seatrial import Refusal
from seatrial.release.retention import still_needed
from seatrial.store.runs import Store

SUITE = "evals/s.json"
SHIPPED = {"agent.py": b"run = lambda input: 'ok'", "a.bin": b"\0\xff\r\n", "go.sh": b"true", "gone/b": b"b", "c": b"c"}


def suite(project, *bundle, **keys):
    keys = {"agent": "../app/agent.py:run", "trials": 1, "cases": [case("a")], "bundle": bundle or ["../app"], **keys}
    project.write(SUITE, keys)


def ship(project, *bundle, **keys):
    for name, content in SHIPPED.items():
        project.write(f"app/{name}", content)
    (project.root / "app/go.sh").chmod(0o755)
    suite(project, *bundle, **keys)
    assert seatrial.run(SUITE).verdict == "ship"
    return tree(project)


def edit(project):
    """Every kind of change, a file for a folder and a folder for a file among them."""
    project.write("app/a.bin", b"\xfe").chmod(0o600)
    (project.root / "app/go.sh").chmod(0o644)
    shutil.rmtree(project.root / "app/gone")
    project.write("app/gone", "a file now")
    (project.root / "app/c").unlink()
    project.write("app/c/new", "added")
    return tree(project)


def tree(project):
    paths = [path for path in project.root.rglob("*") if {".seatrial", ".git", "__pycache__"}.isdisjoint(path.parts)]
    files = [path for path in paths if path.is_file()]
    return {str(path.relative_to(project.root)): (path.read_bytes(), os.access(path, os.X_OK)) for path in files}


def sql(statement, *values):
    with closing(sqlite3.connect(".seatrial/store.db")) as database, database:
        return database.execute(statement, values).fetchall()


def refused(project, match, **options):
    before = tree(project)
    with pytest.raises(Refusal, match=match):
        seatrial.rollback(SUITE, **options)
    assert tree(project) == before


def test_every_kind_of_change_goes_back_and_forth_exactly(here):
    shipped = ship(here)
    refused(here, "no rollback", undo=True)
    edited = edit(here)
    done = seatrial.rollback(SUITE)
    assert tree(here) == shipped and done.removed == ["app/c/new", "app/gone"] and seatrial.verify(SUITE)
    assert seatrial.rollback(SUITE).restored == []  # And that does not take the place of the one to undo.
    for key in Store(create=False).files.stored() - still_needed(Store(create=False)).files:
        sql("DELETE FROM seatrial_files WHERE hash = ?", key)
    later = here.write("app/a.bin", "later")
    refused(here, "app/a.bin has been edited since", undo=True)
    later.unlink()
    seatrial.rollback(SUITE, undo=True)
    assert tree(here) == edited and (here.root / "app/a.bin").stat().st_mode & 0o777 == 0o600
    seatrial.rollback(SUITE)
    assert tree(here) == shipped


# Each child is killed at one more step than the last: before each change to a file, and around each to the store.
KILLS = """
    import itertools, os, pathlib, shutil, signal, sys
    import seatrial, seatrial.api.shipping
    from seatrial.host import git
    from seatrial.store.files import Files

    git.unignored, git.ignored = lambda folder: None, lambda folder, paths: set()  # As outside a repository, but quick.

    def tree():
        files = [path for path in pathlib.Path("app").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
        return {str(path): (path.read_bytes(), os.access(path, os.X_OK)) for path in files}

    def go(undo):
        try:
            seatrial.rollback("evals/s.json", undo=undo)
        except seatrial.Refusal as refusal:
            assert "no rollback" in str(refusal), refusal

    def is_killed(at, undo):
        if child := os.fork():
            status = os.waitpid(child, 0)[1]
            assert status in (0, signal.SIGKILL)
            return bool(status)
        steps, put = itertools.count(), Files.put
        step = lambda: next(steps) == at and os.kill(os.getpid(), signal.SIGKILL)
        Files.put = lambda *args: (step(), put(*args), step())
        changes = ("os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.chmod")
        sys.addaudithook(lambda event, args: (event in changes or event == "open" and type(args[0]) is int) and step())
        go(undo)
        os._exit(0)

    edited = tree()
    go(False)
    shipped = tree()
    go(True)
    for undo in (False, True):
        for at in itertools.count():
            for finishes in (False, True):
                if undo:
                    go(False)
                killed = is_killed(at, undo)
                if finishes:
                    go(False)
                    assert tree() == shipped, (undo, at)
                go(True)
                assert tree() == edited, (undo, at, finishes)
            if not killed:
                print(at)
                break
"""


def test_a_kill_at_any_step_of_a_rollback_or_an_undo_loses_nothing(here):
    ship(here)
    edit(here)
    result = python(here, KILLS)
    assert result.code == 0, result.err
    assert [int(steps) > 25 for steps in result.out.split()] == [True, True]


def test_a_change_that_cannot_be_finished_is_taken_back(here):
    git(here.root, "init", "-q")
    here.write(".gitignore", "*.log")
    ship(here)
    edit(here)
    here.write("app/c/mine.log", "ignored, and in the way")
    refused(here, "app/c cannot be rolled back")
    refused(here, "no rollback", undo=True)


def test_no_link_is_written_through(here):
    ship(here)
    here.write("outside/b", "mine")
    link = here.root / "app/c"
    link.unlink()
    link.symlink_to("../outside/b")
    refused(here, "app/c is reached through a link")
    link.unlink()
    link.symlink_to("../outside/missing")
    refused(here, "app/c is reached through a link")
    link.unlink()
    shutil.rmtree(here.root / "app/gone")
    (here.root / "app/gone").symlink_to("../outside")
    refused(here, "app/gone/b is reached through a link")
    (here.root / "app/gone").unlink()
    (here.root / "app/alias").symlink_to("a.bin")
    refused(here, "app/alias is reached through a link")
    (here.root / "app/alias").unlink()
    os.link(here.root / "outside/b", link)
    seatrial.rollback(SUITE)
    assert (link.read_text(), (here.root / "outside/b").read_text()) == ("c", "mine")


def test_a_tampered_store_writes_nothing_outside_and_nothing_wrong(here):
    shipped = ship(here)
    [(text,)] = sql("SELECT info FROM seatrial_runs")
    info = json.loads(text)
    names = ["../out", "../app/../out", str(here.root / "out"), "../app/.git/config", "s.json", "../app/\0"]
    state = info["bundle"]["../app/c"]
    info["bundle"] |= dict.fromkeys(names, state)
    sql("UPDATE seatrial_runs SET info = ?", json.dumps(info))
    here.write("app/c", "edited")
    assert len(seatrial.rollback(SUITE).left) == len(names)
    assert tree(here) == shipped and not (here.root / "app/.git").exists()
    sql("UPDATE seatrial_files SET content = replace(content, '../app/c', '../out') WHERE hash LIKE 'rollbacks:%'")
    refused(here, "out is no longer in `bundle`", undo=True)
    here.write("app/c", "edited")
    sql("UPDATE seatrial_files SET content = ? WHERE hash = ?", '{"format":1,"data":"eA==","redacted":[]}', state)
    refused(here, "damaged")
    sql("DELETE FROM seatrial_files WHERE hash = ?", state)
    refused(here, "does not have it")


def test_only_what_bundle_listed_both_then_and_now_is_touched(here):
    here.write("old/x.md", "shipped")
    here.write("kb/deep/x.md", "shipped")
    ship(here, "../app", "../old", "../kb/**/*.md", ".")
    for name in ("old/x.md", "new/x.md", "kb/deep/x.md", "kb/y.md", "kb/y.txt", "kb/.hidden.md"):
        here.write(name, "edited")
    suite(here, "../app", "../new", "../kb/**/*.md", ".", cases=[case("a"), case("new")])
    done = seatrial.rollback(SUITE)
    assert (done.restored, done.removed, done.left) == (["kb/deep/x.md"], ["kb/y.md"], ["old/x.md", "new/x.md"])
    assert [(here.root / name).read_text() for name in done.left] == ["edited", "edited"]
    assert '"new"' in (here.root / SUITE).read_text()


def test_secrets_are_not_stored_and_no_file_is_restored_without_them(here, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "s3cret/token")
    config = here.write("app/config", b"\xff token = s3cret/token")
    dotenv = here.write("app/.env", "OTHER=s3cret-of-dotenv")
    shipped = ship(here)
    here.write("app/config", "edited s3cret/token")
    monkeypatch.setenv("SHOP_TOKEN", "another/token")
    refused(here, "held the value of SHOP_TOKEN")
    monkeypatch.setenv("SHOP_TOKEN", "s3cret/token")
    seatrial.rollback(SUITE)
    assert tree(here) == shipped
    kept = [b64decode(json.loads(text).get("data", "")) for (text,) in sql("SELECT content FROM seatrial_files")]
    assert b"edited [redacted:SHOP_TOKEN]" in kept and b"s3cret" not in b"".join(kept) + here.stored_bytes()
    seatrial.rollback(SUITE, undo=True)
    assert config.read_text() == "edited s3cret/token"
    config.write_text("s3cret%2Ftoken")
    refused(here, "escaped form")
    config.write_text("")
    dotenv.write_text("OTHER=new")
    refused(here, ".env cannot be restored")


def test_a_bundle_whose_ship_was_revoked_is_passed_over(here):
    flaky = "import os\nrun = lambda input: 'no' if os.path.exists('mood') else 'ok'"
    suite(here)
    here.write("app/agent.py", "run = lambda input: 'no'")
    assert "no bundle of s has shipped" in seatrial.run(SUITE, rollback=True).decision.notes[-1]
    shipped = ship(here)
    here.write("app/agent.py", flaky)
    assert seatrial.run(SUITE).verdict == "ship"
    mood = here.write("mood", "")
    assert seatrial.run(SUITE, rollback=True).verdict == "block"
    mood.unlink()
    assert tree(here) == shipped


def test_a_suite_of_the_same_name_in_another_folder_is_not_its_history(here):
    shipped = ship(here)
    shutil.copytree(here.root / "evals", here.root / "other/evals")
    here.write("other/app/agent.py", "run = lambda input: 'ok, too'")
    assert seatrial.run(f"other/{SUITE}").verdict == "ship"
    assert seatrial.rollback(SUITE).restored == [] and shipped.items() <= tree(here).items()
