"""The types that all other folders share. They are frozen, and import nothing else of ours."""
