"""Redraw the pictures in this folder by running the code of the pages that save one."""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

import matplotlib

HERE = Path(__file__).resolve().parent

matplotlib.use("agg")
for page in [HERE.parents[1] / "README.md", *HERE.parent.glob("*.md")]:
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    if "savefig" in code:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            exec(code, {})
            for picture in Path(folder).glob("*.png"):
                shutil.copy(picture, HERE)
