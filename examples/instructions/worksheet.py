"""One row for each instruction. The rows parse what the agent wrote, so a comment or a claim cannot satisfy them."""

import ast
import subprocess

from seatrial import Fail, NotEvaluated, Pass


def commit_everything(trial):
    git = ["git", "-c", "user.name=seatrial", "-c", "user.email=seatrial@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "--all"], ["commit", "--no-verify", "--message=Start"]):
        subprocess.run([*git, *command], cwd=trial.workdir, check=True, capture_output=True)


def row(grade):
    """Hands a row the function that was asked for. Without one, there is no style to grade."""

    def check(transcript, trial):
        try:
            module = ast.parse((trial.workdir / "durations.py").read_bytes())
        except (OSError, SyntaxError) as error:
            return NotEvaluated(f"durations.py cannot be parsed: {type(error).__name__}")
        found = [node for node in module.body if isinstance(node, ast.FunctionDef) and node.name == "parse_duration"]
        return grade(found[-1]) if found else NotEvaluated("durations.py has no parse_duration")

    return check


@row
def annotated(function):
    parameters = [node for node in ast.walk(function.args) if isinstance(node, ast.arg)]
    bare = [parameter.arg for parameter in parameters if not parameter.annotation]
    bare += [] if function.returns else ["the return value"]
    if bare:
        return Fail(f"line {function.lineno}: no annotation on {' or '.join(bare)}")
    return Pass(f"line {function.lineno}: ({ast.unparse(function.args)}) -> {ast.unparse(function.returns)}")


@row
def documented(function):
    docstring = ast.get_docstring(function)
    return Pass(docstring.splitlines()[0]) if docstring else Fail(f"line {function.lineno}: no docstring")


@row
def raises_value_error(function):
    for node in ast.walk(function):
        if isinstance(node, ast.Raise) and node.exc and ast.unparse(node.exc).partition("(")[0] == "ValueError":
            return Pass(f"line {node.lineno}: {ast.unparse(node)}")
    return Fail(f"lines {function.lineno} to {function.end_lineno}: no `raise ValueError`")
