"""lowtide from Python: the whole agent, or its context engine alone in someone else's loop."""
