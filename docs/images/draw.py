"""Redraw the pictures in this folder by running the tutorial's code."""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

import matplotlib

HERE = Path(__file__).resolve().parent

matplotlib.use("agg")
blocks = re.findall(r"```python\n(.*?)```", (HERE.parent / "tutorial.md").read_text("utf-8"), re.DOTALL)
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    exec("\n".join(blocks), {})
    for picture in Path(folder).glob("*.png"):
        shutil.copy(picture, HERE)
