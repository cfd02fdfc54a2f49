"""The shared vocabulary, as frozen types. It imports nothing else of ours."""
