"""Works out how many GPUs a pool needs for its queue to stay short."""
