# `make demo` and `make test` set up all that they need. See docs/internals/development.md.
VENV ?= .venv
PYTHON ?= python3
PY := $(VENV)/bin/python
FUZZ_SECONDS ?= 5
JOBS ?= $(shell nproc)
MAKEFLAGS += --no-print-directory

define ON_MACOS
These targets need Linux. On macOS, install fastloader and run the demo with:

    brew install jpeg-turbo isa-l webp
    python3 -m venv .venv && .venv/bin/pip install . && .venv/bin/python examples/demo.py

See docs/installing.md
endef
ifeq ($(shell uname -s),Darwin)
$(error $(ON_MACOS))
endif

.DEFAULT_GOAL := build
include tools/native.mk
include tools/setup.mk
include tools/oldest.mk
include tools/stress.mk
include tools/pythons.mk
include tools/release.mk
include tools/arm.mk
include tools/macos.mk

C_FILES = $(shell find $(wildcard csrc tests benchmarks) -name '*.[ch]')
# The driver's double needs cuda.h, which torch's packages bring where there is no toolkit.
CUDA_H = $(firstword $(wildcard $(or $(CUDA_HOME),/usr/local/cuda)/include/cuda.h \
	$(VENV)/lib/*/site-packages/nvidia/*/include/cuda.h))
TIDY_FILES = $(filter-out $(if $(CUDA_H),,tests/support/cuda_driver/%),$(filter %.c,$(C_FILES)))
THREADED_C_TESTS := $(filter test_cache test_draws test_engine test_range test_store,$(C_TESTS))
# ThreadSanitizer cannot see pyarrow's own synchronisation.
THREADED_STRESS := (sharing or options or bad_files) and not parquet

.PHONY: build demo test test-c test-python lint format sanitize fuzz bench clean
.PHONY: asan-c tsan-c asan-python tsan-python

build: fastloader/_core.so $(BUILD_READY)

demo: build
	@PYTHONPATH=. $(PY) examples/demo.py

test: test-c test-python

test-c: $(addprefix run-,$(C_TESTS))

# Many tests start a Python of their own, which may be set not to keep the bytecode that it makes.
test-python: build $(TEST_READY)
	@$(PY) -m compileall -q fastloader tests/support benchmarks
	$(PY) -m pytest $(or $(ARGS),-n $(JOBS) --dist worksteal)

# mypy reads torch's annotations, so this needs the tests' packages too.
lint: $(SYSTEM_READY) $(LINT_READY)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache --no-logo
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

# A flavour has a make of its own. What flavours share is made first, so that no two make it at once.
SHARED := $(SYSTEM_READY) $(BUILD_READY) build/finish_ptx.inc
IN_PARALLEL = $(if $(findstring jobserver,$(MAKEFLAGS)),,-j$(JOBS))

sanitize: asan-python tsan-python

asan-c: $(SHARED)
	@$(MAKE) $(IN_PARALLEL) FLAVOUR=asan test-c build/asan/probed_core.so
tsan-c: $(SHARED)
	@$(MAKE) $(IN_PARALLEL) FLAVOUR=tsan test-c build/tsan/probed_core.so \
		C_TESTS='$(THREADED_C_TESTS)'
asan-python: asan-c $(VENV)/test.stamp
	@$(MAKE) $(IN_PARALLEL) FLAVOUR=asan faults stress FAULT_JOBS='boxes inline tfrecord'
tsan-python: tsan-c $(VENV)/test.stamp
	@$(MAKE) $(IN_PARALLEL) FLAVOUR=tsan stress ARGS="-k '$(THREADED_STRESS)'"

fuzz: $(SHARED) $(CLANG_READY) build/release/test_jpeg_seek
	@$(MAKE) $(IN_PARALLEL) FLAVOUR=fuzz $(addprefix run-,$(FUZZERS))

bench: build $(TEST_READY) $(VENV)/bench.stamp
	-@$(MAKE) $(PEERS_VENV)/peers.stamp # The report names a peer that is missing.
	$(PY) -m pytest benchmarks $(ARGS)

clean:
	rm -rf build dist fastloader.egg-info fastloader/_core*.so
