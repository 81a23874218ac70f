"""The tour: two real runs of a scripted agent, before and after a careless edit."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from contextlib import chdir
from pathlib import Path

from seatrial import store
from seatrial.results import Run

_FILES = Path(__file__).parent / "files" / "demo"
_BEFORE = 'INVOICE_FIELDS = ["customer", "amount", "vat_rate"]'
_AFTER = 'INVOICE_FIELDS = ["customer", "amount"]'


def tour(narrate: Callable[[Iterable[str]], None], run: Callable[[Path], Run]) -> None:
    """It works in a temporary folder with a store of its own, and leaves nothing behind."""
    os.environ.pop(store.VARIABLE, None)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        shutil.copytree(_FILES, ".", dirs_exist_ok=True, copy_function=shutil.copyfile)
        suite, agent = Path("billing.yaml"), Path("agent.py")
        narrate(["This billing agent is scripted: no model is behind it. The runs are real.", "1. The agent as it is:"])
        before = run(suite)
        agent.write_text(agent.read_text().replace(_BEFORE, _AFTER))
        narrate(["2. An edit silently drops the VAT rate:", f"   - {_BEFORE}", f"   + {_AFTER}"])
        after = run(suite)
    if (before.verdict, after.verdict) != ("ship", "block"):
        raise RuntimeError(f"the demo gave {before.verdict} and {after.verdict}, not ship and block")
    moral = "The reply still gave the right total. The check on the end state is what caught it."
    narrate([moral, "Next: `seatrial init` writes a starter suite for your own agent."])
