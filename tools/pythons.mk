# Other Pythons, from conda-forge. `make test-on-3.14` runs the tests on one; "3.14t" has no GIL.
PYTHONS := build/pythons
CONDA_CREATE = micromamba create --quiet --yes --override-channels --channel conda-forge \
	--prefix $(abspath $(@D))
# These swap code, look at frames or bytecode, or start processes.
INTERPRETER_TESTS := $(foreach name,hooks patches mixed_route deferred_images deferred_tensors \
	start_methods interrupts drop_in subclasses exact_resume explain scripts \
	transport,$(wildcard tests/*/test_$(name).py))

$(PYTHONS)/%/ready:
	$(CONDA_CREATE) --no-pyc python=$(*:t=) $(if $(filter %t,$*),python-freethreading)
	@touch $@

.venv-3.%/pythons.stamp: tools/requirements/pythons.txt | $(PYTHONS)/3.%/ready
	$(PYTHONS)/3.$*/bin/python -m venv $(@D)
	$(install_requirements)

# Only the binding is compiled again. The module has that Python's own suffix, which it prefers.
build-on-%: .venv-%/pythons.stamp $(CORE_OBJECTS)
	@$(MAKE) OUT=$(OUT)/python-$* PY=.venv-$*/bin/python CORE_OBJECTS='$(CORE_OBJECTS)' \
		BUILD_READY= $(CORE_OBJECTS:%=-o %) MODULE=$(call module_for,$*) $(call module_for,$*)
module_for = fastloader/_core$(shell .venv-$(1)/bin/python -c \
	'import sysconfig; print(sysconfig.get_config_var("EXT_SUFFIX"))')

test-on-%: build-on-%
	.venv-$*/bin/python -m pytest $(or $(ARGS),$(INTERPRETER_TESTS) -n $(JOBS) --dist worksteal)

# The stress tests of threads, under ThreadSanitizer. They need neither torch nor a table's library.
.PHONY: stress-without-gil
stress-without-gil: $(PYTHONS)/3.14t/ready $(SYSTEM_READY)
	@$(MAKE) $(IN_PARALLEL) FLAVOUR=tsan OUT=build/free-threaded PYTHON=$(PYTHONS)/3.14t/bin/python \
		VENV=.venv-free-threaded STRESS_READY=.venv-free-threaded/free-threaded.stamp stress \
		MORE_TSAN_OPTIONS=suppressions=tests/stress/uninstrumented.supp \
		ARGS="$(or $(ARGS),-k '$(THREADED_STRESS) and not hdf5 and not lmdb')"
