"""Turns a Config and a Source into a Plan, which names the executor. Start at planner.py."""
