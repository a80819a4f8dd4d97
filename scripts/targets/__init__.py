"""The parts of probe_targets.py."""
