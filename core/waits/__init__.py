"""Works out how long a job will wait, and how many GPUs a queue needs. Only the forecast needs the extra `waits`."""
