# The cluster's profiles. A task chooses one with `profile`.
profiles:
  vllm:
    judge: {base_url: "http://vllm:8000/v1", concurrency: 64}
