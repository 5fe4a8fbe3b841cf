# Compiles and links the extension for arm64 macOS, though nothing here can run it. The ziglang
# package brings the compiler, and the system's headers and list of symbols.
MACOS_VENV ?= .venv-macos
MACOS_ROOT := build/macos-libraries

.PHONY: check-macos test-posix

$(MACOS_VENV)/bin/pip: | $(SYSTEM_READY)
	$(PYTHON) -m venv $(MACOS_VENV)
$(MACOS_VENV)/macos.stamp: tools/requirements/macos.txt | $(MACOS_VENV)/bin/pip
	$(install_requirements)
$(MACOS_ROOT)/ready: tools/macos-libraries.sh | $(BUILD_READY)
	@PYTHON='$(PY)' CC='$(CC)' bash $< $(@D) && touch $@

ifeq ($(FLAVOUR),macos)
CC := $(wildcard $(MACOS_VENV)/lib/*/site-packages/ziglang/zig) cc -target aarch64-macos.11.0
C_FLAGS += -O1 -g0 -isystem $(MACOS_ROOT)/include
PYTHON_INCLUDES := -isystem $(MACOS_ROOT)/include/python

# Python supplies its own symbols at import. So the rest is first linked with none left open.
$(OUT)/_core.so: $(CORE_OBJECTS) $(BINDING_OBJECTS)
	@echo "  LINK $@"
	@$(CC) -shared $(MACOS_ROOT)/codecs.c $(CORE_OBJECTS) -o $(OUT)/without-binding.so
	@$(CC) -shared $(MACOS_ROOT)/codecs.c $^ -undefined dynamic_lookup -o $@
endif

check-macos: $(MACOS_VENV)/macos.stamp $(MACOS_ROOT)/ready build/finish_ptx.inc
	@$(MAKE) $(IN_PARALLEL) FLAVOUR=macos build/macos/_core.so

# These run on Linux, with the versions of the system layer that macOS uses.
POSIX_TESTS := tests/base tests/batch tests/execute tests/file_io tests/inspection \
	tests/cli/test_scripts.py
test-posix: export _FASTLOADER_SYSTEM = posix
test-posix: build $(TEST_READY) $(addprefix $(OUT)/,$(C_TESTS))
	@$(MAKE) test-c
	$(PY) -m pytest $(or $(ARGS),-n $(JOBS) --dist worksteal $(POSIX_TESTS))
