import math
import os
import re
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

import nidsmon
from nidsmon.ui.app import Dashboard
from tests.scenes import DEMO

SNAPSHOTS = Path(__file__).parent / "snapshots"


class User:
    """Someone at the keys, who waits for what they expect to see."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen(self):
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def see(self, *texts, without=None, seconds=120):
        deadline = time.monotonic() + seconds
        while not all(text in self.screen for text in texts) or (without and without in self.screen):
            assert time.monotonic() < deadline and not self.app.failure, self.app.failure or self.screen
            await self.pilot.pause(0.05)

    async def be_told(self, text):
        deadline = time.monotonic() + 30
        while not any(text in notice.message for notice in self.app._notifications):
            assert time.monotonic() < deadline, list(self.app._notifications)
            await self.pilot.pause(0.05)

    async def compare(self, name):
        """With the stored screen, apart from scores. NIDSMON_UPDATE_SNAPSHOTS=1 stores it anew."""
        await self.pilot.pause(0.5)
        screen = re.sub(r" *<?[\d,.]+×[ ■│]*", " SCORE ", self.screen) + "\n"
        if os.environ.get("NIDSMON_UPDATE_SNAPSHOTS"):
            (SNAPSHOTS / f"{name}.txt").write_text(screen)
        assert screen == (SNAPSHOTS / f"{name}.txt").read_text()


@pytest.fixture(autouse=True)
def in_utc(monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def dashboard(generic):
    @asynccontextmanager
    async def open_dashboard(capture=DEMO, size=(80, 24), speed=math.inf, until="finished", **options):
        def load():
            monitor = nidsmon.replay(capture, speed=speed, **{"model": generic, **options})
            monitor.source.name = Path(capture).name
            return monitor

        app = Dashboard(load)
        try:
            async with app.run_test(size=size) as pilot:
                await (user := User(pilot)).see(until)
                yield user
            assert not app.failure
        finally:
            if app.session:
                app.session.close()

    return open_dashboard
