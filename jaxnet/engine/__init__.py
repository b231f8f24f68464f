"""The one training loop, and the runner that takes many seeds through it."""
