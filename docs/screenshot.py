"""Makes the README's screenshot from the running dashboard: python docs/screenshot.py"""

import asyncio
from pathlib import Path

import nidsmon
from nidsmon.monitor import Monitor
from nidsmon.ui.app import Dashboard

DOCS = Path(__file__).parent


def load() -> Monitor:
    monitor = nidsmon.replay(DOCS.parent / "captures" / "demo.pcap.gz", model="generic", device="cpu")
    monitor.source.name = "the demo capture"
    return monitor


async def main() -> None:
    dashboard = Dashboard(load)
    async with dashboard.run_test(size=(124, 36)) as pilot:
        while not (dashboard.failure or (dashboard.session and dashboard.session.is_finished)):
            await pilot.pause(0.2)
        await pilot.pause(3)
        if dashboard.session is None:
            raise SystemExit(dashboard.failure)
        (DOCS / "screenshot.svg").write_text(dashboard.export_screenshot(title="nidsmon demo", simplify=True))
        dashboard.session.close()


if __name__ == "__main__":
    asyncio.run(main())
