# Wheels, the release check and aarch64: docs/internals/releasing.md. None of this runs in .ci/run.
RELEASE_VENV := .venv-release
RELEASE_READY := $(RELEASE_VENV)/release.stamp
RELEASE_PYTHON := PATH="$(abspath $(RELEASE_VENV))/bin:$$PATH" python
PYTHON_VERSIONS ?= 3.10 3.11 3.12 3.13
MACHINE := $(shell uname -m)

CONDA_PLATFORM_x86_64 := linux-64
CONDA_PLATFORM_aarch64 := linux-aarch64
CONDA_CREATE = micromamba create --quiet --yes --override-channels --channel conda-forge \
	--prefix $(abspath $(@D))

.PHONY: wheel-inputs wheels release-check gpu-bundle test-aarch64

$(RELEASE_VENV)/bin/pip: | $(SYSTEM_READY)
	$(PYTHON) -m venv $(RELEASE_VENV)
$(RELEASE_VENV)/%.stamp: tools/requirements/%.txt | $(RELEASE_VENV)/bin/pip
	$(install_requirements)

# A compiler that links against glibc 2.17, whatever this system has.
build/toolchain/ready:
	$(CONDA_CREATE) gcc_impl_$(CONDA_PLATFORM_$(MACHINE))=13 \
		sysroot_$(CONDA_PLATFORM_$(MACHINE))=2.17 ccache
	@touch $@

# libpng and zlib are only for the C tests.
build/codecs/%/ready:
	CONDA_OVERRIDE_GLIBC=2.17 $(CONDA_CREATE) --platform $(CONDA_PLATFORM_$*) \
		libjpeg-turbo=3 isa-l=2 libwebp-base=1 libpng=1.6 zlib=1
	@touch $@

# All that cibuildwheel needs, too.
wheel-inputs: build/codecs/$(MACHINE)/ready build/finish_ptx.inc

wheels: wheel-inputs build/toolchain/ready $(RELEASE_READY)
	$(RELEASE_PYTHON) tools/wheels.py dist $(PYTHON_VERSIONS)

release-check: wheels $(TEST_READY)
	$(RELEASE_PYTHON) -m pytest tools/release_check -o pythonpath=tools -v \
		--pythons '$(PYTHON_VERSIONS)' $(ARGS)

# A folder to carry to an offline machine with a GPU; see docs/gpu-testing.md.
GPU_PYTHON_VERSION ?= 3.12
gpu-bundle: wheel-inputs build/toolchain/ready $(RELEASE_READY)
	$(RELEASE_PYTHON) tools/gpu_bundle.py build/gpu-bundle $(GPU_PYTHON_VERSION) $(IMAGES)

# The programs name their own libraries' folders. With a prefix for qemu to search instead, a fork
# can hang on a lock of qemu's.
ARM_CODECS := $(abspath build/codecs/aarch64)
ARM_GLIBC := /usr/aarch64-linux-gnu/lib
ARM_LINK := -L$(ARM_CODECS)/lib -Wl,-rpath,$(ARM_CODECS)/lib:$(ARM_GLIBC),--disable-new-dtags \
	-Wl,--dynamic-linker,$(ARM_GLIBC)/ld-linux-aarch64.so.1
test-aarch64: build/system-aarch64.stamp build/codecs/aarch64/ready
	@$(MAKE) -j$(JOBS) test-c FLAVOUR=aarch64 CC=aarch64-linux-gnu-gcc LAUNCH='qemu-aarch64 -L /' \
		FLAGS_aarch64='-O3 -isystem $(ARM_CODECS)/include' LINK_aarch64='$(ARM_LINK)'
