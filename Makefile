# `make demo` and `make test` set up all that they need. docs/development.md lists the rest.
VENV ?= .venv
PYTHON ?= python3
PY := $(VENV)/bin/python

.DEFAULT_GOAL := build
include tools/native.mk
