"""Settings: their layers, rows and models."""
