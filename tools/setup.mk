# System packages and Python environments. A stamp records each finished step. An environment
# holds its own stamps, so deleting it starts afresh; pip leaves alone what is already satisfied.
TENSORFLOW_VENV := .venv-tensorflow
OLDEST_VENV := .venv-oldest
OLDEST_TENSORFLOW_VENV := .venv-oldest-tensorflow
PEERS_VENV := .venv-peers

SYSTEM_READY := build/system-build.stamp
CLANG_READY := build/system-fuzz.stamp
BUILD_READY := $(VENV)/build.stamp
TEST_READY := $(VENV)/test.stamp $(TENSORFLOW_VENV)/tensorflow.stamp
LINT_READY := $(VENV)/lint.stamp

build/system-%.stamp: tools/system-packages.sh
	@PYTHON='$(PYTHON)' CC='$(CC)' bash $< $*
	@mkdir -p $(@D) && touch $@

VENVS := $(VENV) $(TENSORFLOW_VENV) $(OLDEST_VENV) $(OLDEST_TENSORFLOW_VENV) $(PEERS_VENV)
$(VENVS:=/bin/pip): | $(SYSTEM_READY)
	$(PYTHON) -m venv $(@:/bin/pip=)

define install_requirements
@echo "  PIP $<"
@$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
@touch $@
endef

$(VENV)/%.stamp: tools/requirements/%.txt | $(VENV)/bin/pip
	$(install_requirements)
$(TENSORFLOW_VENV)/%.stamp: tools/requirements/%.txt | $(TENSORFLOW_VENV)/bin/pip
	$(install_requirements)
$(OLDEST_VENV)/%.stamp: tools/requirements/%.txt | $(OLDEST_VENV)/bin/pip
	$(install_requirements)
$(OLDEST_TENSORFLOW_VENV)/%.stamp: tools/requirements/%.txt | $(OLDEST_TENSORFLOW_VENV)/bin/pip
	$(install_requirements)
$(PEERS_VENV)/%.stamp: tools/requirements/%.txt | $(PEERS_VENV)/bin/pip
	$(install_requirements)

# Two pips must not write to one environment at once, nor two apts to the system.
$(CLANG_READY): | $(SYSTEM_READY)
$(VENV)/test.stamp $(VENV)/free-threaded.stamp: | $(BUILD_READY)
$(LINT_READY) $(VENV)/bench.stamp: | $(VENV)/test.stamp

$(CORE_OBJECTS) $(TEST_SUPPORT) build/finish_ptx.inc: | $(SYSTEM_READY)
$(BINDING_OBJECTS): | $(SYSTEM_READY) $(BUILD_READY)
