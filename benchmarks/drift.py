"""How often a re-audit raises an alarm, in simulation.

PYTHONPATH=tests python benchmarks/drift.py
"""

from drifting import World

QUIET_RUNS, SHIFTED_RUNS = 400, 200
WORLDS = {
    "QWK": World(),
    "MSE, a judge that cannot vary": World("mse", noise=0),
    "MAE, groups of 5, no tolerance": World("mae", group_size=5, tolerance=0),
    "MSE, 30 new rows": World("mse", new_rows=30),
    "Pairs": World("accuracy", group_size=2),
}


def rate(world: World, runs: int, **change: float) -> str:
    """Shifts go up and down in turn."""
    alarms = sum(
        bool(world.failed_checks(seed, **{key: (-1) ** seed * by for key, by in change.items()}))
        for seed in range(runs)
    )
    return f"{alarms / runs:.1%}"


if __name__ == "__main__":
    print("| World | No change | Judge | Texts | People |\n|---|---|---|---|---|")
    for name, world in WORLDS.items():
        shifted = [rate(world, SHIFTED_RUNS, **{key: 0.5}) for key in ("judge", "texts", "people")]
        print(f"| {' | '.join([name, rate(world, QUIET_RUNS), *shifted])} |", flush=True)
