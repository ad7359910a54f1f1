"""`tachy cache`: what the cache holds, and `tachy cache prune`."""

import time
from collections import defaultdict
from typing import TYPE_CHECKING, Annotated

import typer

from tachy.cli.options import with_exit_statuses
from tachy_engines.errors import OptionError

if TYPE_CHECKING:
    from tachy_engines.cache_upkeep import Item

UNUSED_DAYS = 30.0

cache = typer.Typer()


@cache.callback(invoke_without_command=True)
@with_exit_statuses
def show(context: typer.Context) -> None:
    """List the graphs, plans and kernels in the cache. `tachy cache prune` removes some."""
    from tachy_engines.cache import cache_root
    from tachy_engines.cache_upkeep import bytes_of, survey

    if context.invoked_subcommand:
        return
    items = survey(cache_root())
    _print_table(items)
    print(f"{cache_root()} holds {_size(bytes_of(items))}. Weights that several rows share count once.")
    if any(item.stale for item in items):
        print("`tachy cache prune` removes what is stale.")


@cache.command()
@with_exit_statuses
def prune(
    days: Annotated[
        float, typer.Option(metavar="N", help="Also remove what was not used for this long. 0 removes all.")
    ] = UNUSED_DAYS,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be removed.")] = False,
) -> None:
    """Remove what is stale or long unused. Running processes and downloaded models are not affected."""
    from tachy_engines import cache_upkeep
    from tachy_engines.cache import cache_root

    if not days >= 0:
        raise OptionError(f"--days is {days}. Use 0 or more.")
    items = cache_upkeep.prune(cache_root(), days, dry_run=dry_run)
    if not items:
        print(f"Nothing in {cache_root()} is stale or has gone unused for {days:g} days.")
        return
    _print_table(items)
    print(f"{'Would free' if dry_run else 'Freed'} {_size(cache_upkeep.bytes_of(items))} in {cache_root()}.")


def _print_table(items: list["Item"]) -> None:
    from tachy_engines.cache_upkeep import bytes_of

    groups = defaultdict(list)
    for item in items:
        groups[item.model, item.kind, item.stale].append(item)
    rows = [("MODEL", "WHAT", "SIZE", "LAST USED", "STALE")] if items else []
    for (model, kind, stale), group in sorted(groups.items(), key=lambda pair: (not pair[0][0], pair[0])):
        used = time.strftime("%Y-%m-%d", time.localtime(max(item.used for item in group)))
        name = model if model.isprintable() else ascii(model)
        rows.append((name or "-", kind, _size(bytes_of(group)), used, stale))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
