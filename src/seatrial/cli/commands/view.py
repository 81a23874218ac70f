import click

from seatrial.cli import console


@click.command()
@click.argument("suites", nargs=-1, metavar="[SUITE...]", type=click.Path(exists=True, dir_okay=False))
@click.option("--port", type=click.IntRange(0, 65535), help="The port (7357, or a free one if that is taken).")
@click.option("--host", default="127.0.0.1", help="The address. Any but loopback needs SEATRIAL_VIEW_TOKEN.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="A name that it is reached by. May be repeated.")
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
def view(suites: tuple[str, ...], port: int | None, host: str, allow_host: tuple[str, ...], no_open: bool) -> None:
    """Open the dashboard: runs, trends, transcripts and review.

    It shows every stored run. Name a SUITE only to review one whose file is outside the current folder.
    """
    import threading
    import webbrowser

    from seatrial.reports.lines import line
    from seatrial.web.server import serve

    def announce(url: str) -> None:
        console.show([line(f"The dashboard is at {url} (Ctrl-C stops it)")])
        if not no_open:  # A browser in the terminal returns only when it is closed.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    serve(host, port, allow_host, suites, announce)
