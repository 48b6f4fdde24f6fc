"""The methods: tasks, rubrics, prompts, metrics, the search and its evaluation."""
