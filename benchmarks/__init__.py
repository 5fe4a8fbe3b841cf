"""The benchmark. docs/internals/development.md says how to run it."""
