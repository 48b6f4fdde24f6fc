"""What `purge` and `clean` print."""

from rubricate.deleting import Cleaned
from rubricate.resources.purging import Purged
from rubricate.summary.printing import print_json
from rubricate.terminal import plain_console


def show_purged(purged: Purged, as_json: bool) -> None:
    if as_json:
        print_json(purged)
        return
    console = plain_console(stderr=not purged.done)
    if purged.done and not (purged.texts or purged.judgments or purged.replies):
        console.print("Nothing stored matches these rows. Each must have the very text it had.")
        return
    held = f"{purged.texts:,} stored texts, in {len(purged.artifacts):,} artifacts"
    console.print(
        f"Deleted {held}, with {purged.judgments:,} judgments and {purged.replies:,} replies."
        if purged.done
        else f"This deletes {held}, and what the cache holds on those rows."
    )
    lists = {
        "These models may have trained on them, and only training anew undoes that:": (
            purged.checkpoints
        ),
        "These rubrics' regression heads were fitted to them. Learn those again:": purged.heads,
        "Take them out of these files too, and out of any report that you saved:": purged.sources,
    }
    for heading, paths in lists.items():
        if paths:
            console.print(heading, *paths, sep="\n  ")


def show_cleaned(cleaned: Cleaned, dry_run: bool, as_json: bool) -> None:
    if as_json:
        print_json(cleaned)
        return
    for kind, count in cleaned.artifacts.items():
        print(f"{count:,} of {kind}")
    total = f"{sum(cleaned.artifacts.values()):,} artifacts, {cleaned.bytes / 10**6:,.1f} MB"
    print(f"Would delete {total}" if dry_run else f"Deleted {total}")
