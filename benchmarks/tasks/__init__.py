"""Many-turn coding tasks with rules given early and hidden checks, for any configured model."""
