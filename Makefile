# `make demo` and `make test` set up all that they need. docs/development.md lists the rest.
VENV ?= .venv
PYTHON ?= python3
PY := $(VENV)/bin/python
FUZZ_SECONDS ?= 5
JOBS ?= $(shell nproc)
MAKEFLAGS += --no-print-directory

.DEFAULT_GOAL := build
include tools/native.mk
include tools/setup.mk
include tools/release.mk

C_FILES = $(shell find $(wildcard csrc tests benchmarks) -name '*.[ch]')
# The driver's double needs cuda.h, which torch's packages bring where there is no toolkit.
CUDA_H = $(firstword $(wildcard $(or $(CUDA_HOME),/usr/local/cuda)/include/cuda.h \
	$(VENV)/lib/*/site-packages/nvidia/*/include/cuda.h))
TIDY_FILES = $(filter-out $(if $(CUDA_H),,tests/cuda/%),$(filter %.c,$(C_FILES)))
THREADED_C_TESTS := $(filter test_engine test_store,$(C_TESTS))

.PHONY: build demo test test-c test-python lint format sanitize fuzz bench clean

build: fastloader/_core.so $(BUILD_READY)

demo: build
	@PYTHONPATH=. $(PY) examples/demo.py

test: test-c test-python

test-c: $(addprefix run-,$(C_TESTS))

test-python: build $(TEST_READY)
	$(PY) -m pytest $(or $(ARGS),-n $(JOBS) --dist worksteal)

# mypy reads torch's annotations, so this needs the tests' packages too.
lint: $(SYSTEM_READY) $(LINT_READY)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	@echo "  only csrc/python includes Python.h"
	@! grep -rnE '#\s*include\s*[<"]Python\.h' csrc --exclude-dir=python
	@echo "  clang-format"
	@$(VENV)/bin/clang-format --dry-run --Werror $(C_FILES)
	@echo "  clang-tidy"
	@printf '%s\n' $(TIDY_FILES) | xargs -P $(JOBS) -I FILE \
		$(VENV)/bin/clang-tidy --quiet FILE -- $(C_DIALECT) -Itests/c $(PYTHON_INCLUDES) \
		$(addprefix -isystem ,$(dir $(CUDA_H)))

format: $(LINT_READY)
	$(VENV)/bin/ruff format .
	@$(VENV)/bin/clang-format -i $(C_FILES)

sanitize:
	@$(MAKE) -j$(JOBS) FLAVOUR=asan test-c
	@$(MAKE) -j$(JOBS) FLAVOUR=tsan test-c C_TESTS='$(THREADED_C_TESTS)'

fuzz: $(SYSTEM_READY) $(CLANG_READY)
	@$(MAKE) -j$(JOBS) FLAVOUR=fuzz $(addprefix run-,$(FUZZERS))

bench: build $(TEST_READY) $(DALI_VENV)/bin/python
	$(PY) -m pytest benchmarks $(ARGS)

clean:
	rm -rf build dist fastloader.egg-info fastloader/_core*.so
