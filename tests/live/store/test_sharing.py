"""One store with many users: sessions, processes and a backup."""

import asyncio
import pickle
import sqlite3
import threading
from contextlib import AsyncExitStack, closing
from pathlib import Path, PureWindowsPath

import pytest

from antiphon.live import Agent, Store, StoreError, connect
from antiphon.live.store.workers import THREADS
from antiphon.server import ScriptedServer
from support.command import python
from support.stored import attached, recall, said, save

SECRET = "My PIN is 8675309."
CROWD = """
import asyncio, sys
from antiphon.live import Agent, Endpoint, Store, connect

async def talk(everyone):
    def show(event):
        if event.type == "problem" and event.code.startswith("store"):
            print(event.message)

    endpoint = Endpoint(sys.argv[1], proxy=None)
    async with connect(Agent(), endpoint, store=Store(sys.argv[2]), on_event=show) as session:
        await everyone.wait()
        await session.send_and_wait("One.")
        await session.send_and_wait("Two.")

async def main(count):
    everyone = asyncio.Barrier(count)
    await asyncio.gather(*(talk(everyone) for _ in range(count)))

print("Ready", flush=True)
sys.stdin.readline()
asyncio.run(main(int(sys.argv[3])))
"""
# Each commit takes 40 ms, as on a spinning disk, so that a crowd is one on any computer.
SLOW_DISK = """
import sqlite3, time

def slowly(*args, plain=sqlite3.connect, **options):
    database, changes = plain(*args, **options), [0]

    def trace(statement):
        if statement == "COMMIT" and database.total_changes > changes[-1]:
            changes.append(database.total_changes)
            time.sleep(0.04)

    database.set_trace_callback(trace)
    return database

sqlite3.connect = slowly
"""
FORKED = """
import asyncio, os, sys
from antiphon.live import Agent, Endpoint, Store, connect

async def talk(words):
    endpoint = Endpoint(sys.argv[1], proxy=None)
    async with connect(Agent(), endpoint, store=store, session_id=words, create=True) as session:
        await session.send_and_wait(words)

store = Store(sys.argv[2])
asyncio.run(talk("before"))
if child := os.fork():
    asyncio.run(talk("parent"))
    sys.exit(os.waitpid(child, 0)[1])
asyncio.run(talk("child"))
"""


async def say(store, text):
    async with (
        ScriptedServer("Noted.", real_time=False) as server,
        connect(Agent(), server.endpoint, store=store) as session,
    ):
        await session.send_and_wait(text)
    return session.id


def on_disk(folder):
    return any(SECRET.encode() in path.read_bytes() for path in folder.iterdir())


@pytest.mark.long
@pytest.mark.timeout(300)
@pytest.mark.parametrize("processes", [1, 4])
async def test_two_hundred_sessions_open_one_store_at_once_and_write_to_it(store, place, processes):
    async with (
        ScriptedServer(respond=lambda _: "Ok.", real_time=False, max_sessions=200) as server,
        AsyncExitStack() as stack,
    ):
        command = "-c", SLOW_DISK + CROWD, server.url, place, 200 // processes
        crowds = [
            await stack.enter_async_context(python(*command, stdin=asyncio.subprocess.PIPE))
            for _ in range(processes)
        ]
        await asyncio.gather(*(crowd.expect("Ready") for crowd in crowds))
        for crowd in crowds:
            crowd.type("Go")
        results = await asyncio.gather(*(crowd.finish() for crowd in crowds))
    assert {(result.status, result.out, result.err) for result in results} == {(0, "Ready\n", "")}
    assert [info.turn_count for info in store.sessions()] == [2] * 200


async def test_many_sessions_share_a_few_threads_which_end_with_them(place):
    before = set(threading.enumerate())
    async with AsyncExitStack() as at_once:
        opening = (at_once.enter_async_context(attached(Store(place), f"s{n}")) for n in range(30))
        for journal in await asyncio.gather(*opening):
            journal.handle(said(1))
        threads = set(threading.enumerate()) - before
    assert 0 < len(threads) <= THREADS + 1
    for thread in threads:
        thread.join(60)
    assert not any(thread.is_alive() for thread in threads)
    assert len(Store(place).sessions()) == 30


async def test_a_slow_redact_holds_up_no_other_session(store):
    def redact(text):
        entered.set()
        return text if released.wait(60) else "late"

    entered, released = threading.Event(), threading.Event()
    async with attached(store, redact=redact) as slow:
        slow.handle(said(1))
        await asyncio.to_thread(entered.wait)
        await save(store, said(1), session_id="other")
        assert store.latest() == "other"
        released.set()
    assert store.read("kitchen").turns[0].user_text == "Hello."


async def test_a_store_that_has_been_used_can_be_sent_to_another_process(store):
    await save(store, said(1))
    assert (await recall(pickle.loads(pickle.dumps(store)))).turns == (said(1).turn,)


async def test_a_store_that_has_been_used_works_on_both_sides_of_a_fork(store, place):
    async with (
        ScriptedServer(respond=lambda _: "Ok.", real_time=False) as server,
        python("-c", FORKED, server.url, place) as child,
    ):
        result = await child.finish()
    assert result.status == 0, result
    assert {info.title for info in store.sessions()} == {"before", "parent", "child"}


async def test_a_writer_that_never_lets_go_is_an_error(tmp_path, impatient):
    await say(store := Store(tmp_path / "sessions.db"), "Hello.")
    with closing(sqlite3.connect(store.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="locked"):
            await say(store, "Hello again.")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("antiphon.live.store.sqlite.database.BUSY_SECONDS", 0.1)


async def test_a_deletion_that_a_backup_holds_up_is_an_error_and_can_be_finished(
    tmp_path, impatient
):
    store = Store(tmp_path / "sessions.db")
    kept, secret = await say(store, "Hello."), await say(store, SECRET)
    with closing(sqlite3.connect(store.path)) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM turns").fetchall()
        with pytest.raises(StoreError, match=r"still on the disk.*Delete it again"):
            store.delete(secret)
        backup.rollback()
        store.delete(secret)
        assert not on_disk(tmp_path)
    assert [info.id for info in store.sessions()] == [kept]
    with pytest.raises(StoreError, match="no session"):
        store.read(secret)


@pytest.mark.parametrize("name", ["a?mode=ro", "a#b", "100%41", "a b&c", "größe 声", "\udcff"])
async def test_any_character_may_be_in_the_path(tmp_path, name):
    store = Store(tmp_path / name / name)
    session_id = await say(store, SECRET)
    assert store.read(session_id).turns[0].user_text == SECRET
    store.delete(session_id)
    assert sorted(tmp_path.rglob("*")) == [tmp_path / name, store.path]


@pytest.mark.parametrize("share", [r"\\server\share\a.db", r"\\?\UNC\server\share\a.db"])
async def test_a_store_on_a_windows_share_is_refused_in_plain_words(tmp_path, share):
    class MappedDrive(type(Path())):
        def resolve(self):
            return PureWindowsPath(share)

    store = Store(tmp_path / "a.db")
    store.path = MappedDrive(store.path)
    with pytest.raises(StoreError, match=r"network share.*own disk"):
        await say(store, "Hello.")
    assert not store.path.exists()
