"""A keyless tour of the context system: the real agent and tools, with a scripted model."""
