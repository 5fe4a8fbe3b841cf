# The programs in tests/stress/, in any FLAVOUR. They run on a build of the extension whose calls
# to other libraries go through tests/stress/probe.c.
SOAK_MINUTES ?= 30
PROBED_CORE := $(OUT)/probed_core.so
STRESS_READY = $(VENV)/test.stamp

.PHONY: stress faults soak

$(OUT)/tests/stress/probe.o: EXTRA_FLAGS = $(PYTHON_INCLUDES)
$(OUT)/tests/stress/probe.o: | $(BUILD_READY)
$(PROBED_CORE): $(OUT)/tests/stress/probe.o $(CORE_OBJECTS) $(BINDING_OBJECTS)
	@$(CC) $(C_FLAGS) -shared $^ $(C_LIBRARIES) -o $@ \
		$$(nm --defined-only $< | sed -n 's/.* __wrap_/-Wl,--wrap=/p')

# Python is not built with a sanitizer, so the runtime is preloaded, and the C++ library after it
# for the modules that throw. Python frees little at exit: the probe finds our leaks instead.
preloading = LD_PRELOAD="$$($(CC) -print-file-name=lib$(1).so) libstdc++.so.6"
RUNTIME_asan := $(call preloading,asan) PYTHONMALLOC=malloc \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1
RUNTIME_tsan := $(call preloading,tsan) TSAN_OPTIONS='halt_on_error=1 $(MORE_TSAN_OPTIONS)'
PROBED_PYTHON = $(LAUNCH) env $(RUNTIME_$(FLAVOUR)) FASTLOADER_TEST_CORE=$(PROBED_CORE) \
	PYTHONPATH=tests:tests/support OPENBLAS_NUM_THREADS=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(PY)

# The tests' own conftest.py would import torch. A sanitizer's report must not be captured.
stress: $(PROBED_CORE) $(STRESS_READY)
	$(PROBED_PYTHON) -m pytest -q --capture=sys --confcutdir=tests/stress tests/stress $(ARGS)

faults: $(PROBED_CORE) $(VENV)/test.stamp
	$(PROBED_PYTHON) -m stress.faults $(FAULT_JOBS)

soak: $(PROBED_CORE) $(VENV)/test.stamp
	$(PROBED_PYTHON) -m stress.soak --minutes $(SOAK_MINUTES) $(ARGS)
