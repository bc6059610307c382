"""Makes the README's screenshot from the running dashboard. Needs rsvg-convert and the DejaVu fonts.

python docs/screenshot.py
"""

import asyncio
import subprocess
from pathlib import Path

import nidsmon
from nidsmon.monitor import Monitor
from nidsmon.ui.app import Dashboard

DOCS = Path(__file__).parent


def load() -> Monitor:
    monitor = nidsmon.replay(DOCS.parent / "captures" / "demo.pcap.gz", model="generic", device="cpu")
    monitor.source.name = "the demo capture"
    return monitor


def save_png(svg: str, path: Path) -> None:
    svg = svg.replace("Fira Code", "DejaVu Sans Mono").replace("<svg ", '<svg xml:space="preserve" ', 1)
    subprocess.run(["rsvg-convert", "--width=1400", f"--output={path}"], input=svg.encode(), check=True)


async def main() -> None:
    dashboard = Dashboard(load)
    async with dashboard.run_test(size=(124, 36)) as pilot:
        while not (dashboard.failure or (dashboard.session and dashboard.session.is_finished)):
            await pilot.pause(0.2)
        await pilot.pause(3)
        if dashboard.session is None:
            raise SystemExit(dashboard.failure)
        save_png(dashboard.export_screenshot(title="nidsmon demo", simplify=True), DOCS / "screenshot.png")
        dashboard.session.close()


if __name__ == "__main__":
    asyncio.run(main())
