"""What `rubricate ui`, `dagster dev` and the cluster load."""

import os

import dagster as dg

from rubricate.orchestration.dead_runs import dead_runs
from rubricate.orchestration.deployment import definitions

# A process for each step would load an embedded model again for each.
executor = dg.in_process_executor
if os.environ.get("RUBRICATE_BROKER"):
    from rubricate.orchestration.cluster import executor

defs = dg.Definitions.merge(
    definitions(executor=executor), dg.Definitions(sensors=[dead_runs], executor=executor)
)
