import asyncio
from contextvars import ContextVar

import pytest

from antiphon.audio import StreamAudio
from antiphon.audio.metronome import TICK, ticking
from antiphon.server.clock import on_virtual_time
from support.host import Host, tone


async def ticks(seconds, note=None):
    noted, note = [], note or asyncio.get_running_loop().time
    with ticking(lambda: noted.append(note()), pytest.fail):
        await asyncio.sleep(seconds)
    return noted


@on_virtual_time
async def test_streams_that_begin_out_of_step_tick_together():
    first = asyncio.create_task(ticks(1.01))
    await asyncio.sleep(0.507)
    second = await ticks(1)
    assert await first == pytest.approx([TICK * n for n in range(1, 51)])
    assert second == pytest.approx([TICK * n for n in range(26, 76)])


@on_virtual_time
async def test_a_stall_is_made_up_to_those_who_were_there_for_it():
    first = asyncio.create_task(ticks(1.01))
    await asyncio.sleep(0.01)
    asyncio.get_running_loop().clock.now += 0.5
    assert len(await ticks(0.1)) == 5
    assert len(await first) == 50


@on_virtual_time
async def test_each_ticks_in_its_own_context():
    caller = ContextVar("caller")

    async def call(name):
        caller.set(name)
        return set(await ticks(0.1, caller.get))

    assert await asyncio.gather(call("a"), call("b")) == [{"a"}, {"b"}]


@on_virtual_time
async def test_no_timer_outlives_the_last_stream():
    await ticks(0.1)
    assert all(timer.cancelled() for timer in asyncio.get_running_loop()._scheduled)


@on_virtual_time
async def test_a_fault_in_one_streams_tick_ends_that_stream_alone():
    broken, sound = Host(), Host()
    runs = [asyncio.create_task(StreamAudio().run(host)) for host in (broken, sound)]
    await asyncio.sleep(0.1)
    broken.captured = lambda mic, played: 1 / 0
    sound.reply(tone(1))
    with pytest.raises(ZeroDivisionError):
        await runs[0]
    await asyncio.sleep(1)
    assert sound.playback.heard == 24_000
    runs[1].cancel()
