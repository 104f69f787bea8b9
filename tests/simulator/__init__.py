"""Runs the real engine through random histories that repeat from a seed. See docs/simulator.md."""
