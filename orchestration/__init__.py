"""What a Dagster deployment loads: definitions, jobs and sensors."""
