# Wheels and the release check: docs/internals/releasing.md. None of this runs in .ci/run.
RELEASE_VENV := .venv-release
RELEASE_READY := $(RELEASE_VENV)/release.stamp
RELEASE_PYTHON := PATH="$(abspath $(RELEASE_VENV))/bin:$$PATH" python
PYTHON_VERSIONS ?= 3.10 3.11 3.12 3.13 3.14 3.14t 3.15
MACHINE := $(shell uname -m)

CONDA_PLATFORM_x86_64 := linux-64
CONDA_PLATFORM_aarch64 := linux-aarch64

.PHONY: wheel-inputs wheels release-check gpu-bundle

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

wheels: wheel-inputs build/toolchain/ready $(RELEASE_READY) $(PYTHON_VERSIONS:%=$(PYTHONS)/%/ready)
	$(RELEASE_PYTHON) tools/wheels.py dist $(PYTHON_VERSIONS)

release-check: wheels $(TEST_READY)
	$(RELEASE_PYTHON) -m pytest tools/release_check -o pythonpath=tools -v \
		--pythons '$(PYTHON_VERSIONS)' $(ARGS)

# A folder to carry to an offline machine with a GPU; see docs/gpu-testing.md.
GPU_PYTHON_VERSION ?= 3.12
gpu-bundle: wheel-inputs build/toolchain/ready $(RELEASE_READY) $(PYTHONS)/$(GPU_PYTHON_VERSION)/ready
	$(RELEASE_PYTHON) tools/gpu_bundle.py build/gpu-bundle $(GPU_PYTHON_VERSION) $(IMAGES)
