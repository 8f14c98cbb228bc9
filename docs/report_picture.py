"""Remake report.png from the demo. Needs Chromium."""

import subprocess
import tempfile
from pathlib import Path

from PIL import Image

from atlas.report.demo import run_demo

MOLECULE = "example_06"
WINDOW = "1440,900"

with tempfile.TemporaryDirectory() as scratch:
    demo, screenshot = Path(scratch) / "demo", Path(scratch) / "screenshot.png"
    list(run_demo(demo))
    options = [
        "--headless",
        "--no-sandbox",
        "--hide-scrollbars",
        "--disable-lcd-text",
        "--disable-background-networking",
    ]
    options += [f"--user-data-dir={scratch}/profile", f"--window-size={WINDOW}", f"--screenshot={screenshot}"]
    subprocess.run(
        ["chromium", *options, f"{(demo / 'report.html').as_uri()}#{MOLECULE}"], check=True, capture_output=True
    )
    few_colours = (
        Image.open(screenshot).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    )
    few_colours.save(Path(__file__).with_name("report.png"), optimize=True)
