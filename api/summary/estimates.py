"""What `--dry-run` prints."""

from rubricate.estimating import DryRun
from rubricate.summary.printing import print_json
from rubricate.terminal import plain_console


def show_dry_run(estimate: DryRun, as_json: bool) -> None:
    if as_json:
        print_json(estimate)
        return
    if estimate.notes:
        plain_console(stderr=True).print("\n".join(estimate.notes))
    console = plain_console()
    console.print(f"One of the prompts that would be sent:\n\n{estimate.prompt}\n")
    cost = (
        "Give each server a `price` in a profile to see the cost."
        if estimate.cost is None
        else f"That costs about {estimate.cost:,.{2 if estimate.cost > 0.1 else 4}f}."
    )
    console.print(
        f"About {estimate.calls:,} calls and {estimate.tokens:,} tokens, on a server and from an "
        f"empty cache. {cost}",
        style="bold",
    )
    caps = f"--budget {estimate.budget}"
    caps += f", or --max-cost {estimate.max_cost:.3g}," if estimate.max_cost else ""
    console.print(f"{caps} leaves room to finish. Nothing was sent or spent.")
