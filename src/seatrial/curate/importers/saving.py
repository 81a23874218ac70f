"""Writes imported cases as a file of cases, and says what became of them."""

from pathlib import Path
from typing import Any

import yaml

from seatrial.curate.importers import Imported
from seatrial.errors import Refusal
from seatrial.results import JUDGED
from seatrial.suite.documents import Document, scalar
from seatrial.values import Spelled, as_text, count


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    """Our reader takes `1e3` for a number, which YAML's own rules would leave unquoted."""
    style = "|" if "\n" in text else None if isinstance(scalar(text), str) else "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(Spelled, lambda dumper, number: dumper.represent_float(float(number)))


def default_path(source: Path) -> Path:
    return Path("evals", "cases", f"{source.name.lstrip('.').partition('.')[0]}.yaml")


def as_yaml(imported: Imported) -> str:
    text: str = yaml.dump(imported.cases, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
    Document("the imported cases", Path(), text).parse()  # Refuses what is too large or too deep to load.
    return "".join(f"# Not imported: {ascii(left)[1:-1]}\n" for left in imported.left) + text


def save(imported: Imported, path: Path, sources: list[Path], *, replace: bool) -> None:
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise Refusal(f"cases are written as YAML, and not to {path}. Give --to a path that ends in .yaml")
    if path.exists() and any(map(path.samefile, sources)):
        raise Refusal(f"{path} is the file being imported. Give --to a new path")
    text = as_yaml(imported)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w" if replace else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        exists = isinstance(error, FileExistsError) and path.is_file()
        advice = "Give --to a new path" + ", or replace it with --force" * exists
        raise Refusal(f"cannot write {path}: {error.strerror}. {advice}") from None


def account(imported: Imported) -> list[str]:
    skipped = [case for case in imported.cases if "skip" in case]
    whole = len(imported.cases) - len(skipped)
    parts = [part.get("expect", {}) for case in imported.cases for part in (case, *case.get("turns", ()))]
    is_judged = any(key in expect for expect in parts for key in JUDGED)
    return [
        f"{count(len(imported.cases), 'case')}: {whole:,} converted, {len(skipped):,} skipped",
        *(f"Skipped {case['id']}: {as_text(case['skip']).partition(': ')[2]}" for case in skipped),
        *(f"Not imported: {left}" for left in imported.left),
        *(f"Note: {note}" for note in imported.notes),
        *["Note: some checks need a judge. Give the suite one, such as `judge: openai:MODEL`"] * is_judged,
    ]
