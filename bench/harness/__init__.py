"""Towline's benchmark harness. `bench/run` installs and builds what it needs, then starts it."""
