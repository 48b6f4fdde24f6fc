# The cluster's instance. One file cannot switch its storage, so the root one stays on SQLite.
telemetry:
  enabled: false
nux:
  enabled: false
storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL
concurrency:
  runs:
    max_concurrent_runs: 8
    # Two runs of one task would move its current artifacts under each other.
    tag_concurrency_limits:
      - key: dagster/partition
        value: {applyLimitPerUniqueValue: true}
        limit: 1
  pools:
    default_limit: 1
    granularity: run
