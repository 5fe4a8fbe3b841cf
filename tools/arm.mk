# The C code cross-compiled for 64-bit Arm and run under qemu: docs/internals/development.md.
#   make FLAVOUR=aarch64 run-test_kernels      builds one C test and runs it
ARM_ROOT ?= $(abspath build/arm-libraries)
ARM_READY := build/system-aarch64.stamp $(ARM_ROOT)/ready
ARM_MAKE = $(MAKE) $(IN_PARALLEL) FLAVOUR=aarch64
# This is the core of Graviton2 and Ampere Altra.
QEMU := qemu-aarch64 -cpu neoverse-n1 -L /

.PHONY: test-aarch64 test-aarch64-quick quick-checks lint-aarch64 bench-aarch64

$(ARM_ROOT)/ready: | build/system-aarch64.stamp
	@echo "  APT the codec libraries for arm64"
	@bash tools/arm-libraries.sh $(@D) && touch $@

ifneq ($(filter aarch64 aarch64-quick,$(FLAVOUR)),)
CC := aarch64-linux-gnu-gcc
LAUNCH := $(QEMU)
C_FLAGS += $(if $(filter aarch64,$(FLAVOUR)),$(FLAGS_release),-O2 -g0) -isystem $(ARM_ROOT)/usr/include \
	-isystem $(ARM_ROOT)/usr/include/aarch64-linux-gnu
# The programs name their own libraries' folders. With a prefix for qemu to search instead, a fork
# can hang on a lock of qemu's.
ARM_GLIBC := /usr/aarch64-linux-gnu/lib
LINK_$(FLAVOUR) := -L$(ARM_ROOT)/usr/lib/aarch64-linux-gnu -Wl,--disable-new-dtags \
	-Wl,-rpath,$(ARM_ROOT)/usr/lib/aarch64-linux-gnu:$(ARM_ROOT)/lib/aarch64-linux-gnu:$(ARM_GLIBC) \
	-Wl,--dynamic-linker,$(ARM_GLIBC)/ld-linux-aarch64.so.1
$(CORE_OBJECTS) $(TEST_SUPPORT): | $(ARM_READY)
endif

test-aarch64: $(ARM_READY)
	+@$(ARM_MAKE) test-c

# An Arm machine needs neither of these, since test-c and lint see its own code.
ifeq ($(shell uname -sm),Linux x86_64)
lint: lint-aarch64
# Checks every kernel and some of the JPEG decoder.
test-aarch64-quick: $(ARM_READY)
	+@$(ARM_MAKE) FLAVOUR=aarch64-quick quick-checks
endif

lint-aarch64: build/system-aarch64.stamp $(LINT_READY)
	@echo "  clang-tidy for aarch64"
	@find csrc -path '*/arm/*.c' | xargs -P $(JOBS) -I FILE \
		$(VENV)/bin/clang-tidy --quiet FILE -- --target=aarch64-linux-gnu $(C_DIALECT)

QUICK_PREFIXES := base/ codec/jpeg/ codec/png/unfilter codec/png/arm/ io/crc32c io/arm/ io/store \
	io/file io/buffer ops/kernels/ ops/random ops/variates ops/warp_maps
QUICK_OBJECTS := $(filter $(patsubst %,$(OUT)/csrc/%,$(addsuffix %,$(QUICK_PREFIXES))),$(CORE_OBJECTS)) \
	$(filter-out %png_check.o %png_reference.o %shard_check.o,$(TEST_SUPPORT))
$(OUT)/quick_kernels: $(call objects_of,test_kernels,kernels) $(QUICK_OBJECTS)
	$(LINK_PROGRAM)
$(OUT)/quick_jpeg_seek: $(call objects_of,test_jpeg_seek,jpeg_seek) $(QUICK_OBJECTS)
	$(LINK_PROGRAM)
quick-checks: $(OUT)/quick_kernels $(OUT)/quick_jpeg_seek
	$(QEMU) $(OUT)/quick_kernels --quick
	$(QEMU) $(OUT)/quick_jpeg_seek --quick

# Counts the instructions that a sample takes, on IMAGE_COUNT of the JPEG files in IMAGES.
IMAGE_COUNT ?= 100
bench-aarch64: $(ARM_READY) build/count-instructions.so
	$(if $(IMAGES),,$(error Name a folder of JPEG files: make $@ IMAGES=FOLDER))
	+@$(ARM_MAKE) build/aarch64/jobs
	@$(PYTHON) benchmarks/arm/report.py $(QEMU) -plugin build/count-instructions.so \
		build/aarch64/jobs $(IMAGES) $(IMAGE_COUNT)

build/count-instructions.so: benchmarks/arm/plugin.c | $(ARM_READY)
	@cc -O2 -shared -fPIC $< -o $@ \
		-DQEMU_RELEASE=$$(qemu-aarch64 --version | sed -n '1s/.*version \([0-9]*\).*/\1/p')

# With libjpeg-turbo inside the program, the counts name its functions.
build/aarch64/jobs: C_LIBRARIES := $(C_LIBRARIES:-ljpeg=-l:libjpeg.a)
build/aarch64/jobs: build/aarch64/benchmarks/arm/jobs.o $(TEST_SUPPORT) $(CORE_OBJECTS)
	$(LINK_PROGRAM)
