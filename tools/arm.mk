# The C code cross-compiled for 64-bit Arm and run under qemu: docs/internals/development.md.
#   make FLAVOUR=aarch64 run-test_kernels      builds one C test and runs it
ARM_ROOT ?= $(abspath build/arm-libraries)
ARM_READY := build/system-aarch64.stamp $(ARM_ROOT)/ready
ARM_MAKE = $(MAKE) $(IN_PARALLEL) FLAVOUR=aarch64

.PHONY: test-aarch64

# Two apts must not run at once.
build/system-aarch64.stamp: | $(SYSTEM_READY)
$(ARM_ROOT)/ready: | build/system-aarch64.stamp
	@echo "  APT the codec libraries for arm64"
	@bash tools/arm-libraries.sh $(@D) && touch $@

ifeq ($(FLAVOUR),aarch64)
CC := aarch64-linux-gnu-gcc
LAUNCH := qemu-aarch64 -cpu neoverse-n1 -L /
C_FLAGS += $(FLAGS_release) -isystem $(ARM_ROOT)/usr/include \
	-isystem $(ARM_ROOT)/usr/include/aarch64-linux-gnu
# The programs name their own libraries' folders. With a prefix for qemu to search instead, a fork
# can hang on a lock of qemu's.
ARM_GLIBC := /usr/aarch64-linux-gnu/lib
LINK_aarch64 := -L$(ARM_ROOT)/usr/lib/aarch64-linux-gnu -Wl,--disable-new-dtags \
	-Wl,-rpath,$(ARM_ROOT)/usr/lib/aarch64-linux-gnu:$(ARM_ROOT)/lib/aarch64-linux-gnu:$(ARM_GLIBC) \
	-Wl,--dynamic-linker,$(ARM_GLIBC)/ld-linux-aarch64.so.1
$(CORE_OBJECTS) $(TEST_SUPPORT): | $(ARM_READY)
endif

test-aarch64: $(ARM_READY)
	@$(ARM_MAKE) test-c
