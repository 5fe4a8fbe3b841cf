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
