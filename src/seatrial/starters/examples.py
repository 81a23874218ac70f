"""The full examples that `init --template` offers."""

from pathlib import Path

from seatrial.errors import Refusal
from seatrial.starters.writing import write_new

_FOLDER = Path(__file__).parent / "files" / "examples"


def start_example(name: str) -> list[str]:
    """Returns what to tell the user."""
    sources = sorted(path for path in (_FOLDER / name).iterdir() if path.is_file())
    files = {Path("evals", path.name): path.read_text(encoding="utf-8") for path in sources}
    for path in filter(Path.exists, files):
        raise Refusal(f"{path} is already there. Move it to start again")
    suite = Path("evals", f"{name}.yaml")
    return [
        *write_new(files),
        "Its agent is a script, with no model behind it. Replace it with yours.",
        f"Next: seatrial run {suite}{' --no-judge' * ('judge:' in files[suite])}",
    ]
