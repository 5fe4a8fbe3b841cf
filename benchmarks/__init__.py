"""The benchmark. docs/development.md says how to run it."""
