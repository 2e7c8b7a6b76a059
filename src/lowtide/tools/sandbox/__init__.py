"""Running commands inside the access map: bubblewrap on Linux, `sandbox-exec` on macOS."""
