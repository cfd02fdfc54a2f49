"""The use case that draws up the GPU bill."""
