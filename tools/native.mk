# Incremental builds of the C code, in several flavours, and the C test programs.
#   make FLAVOUR=asan build/asan/test_store     tests/c/test_store.c, or tests/c/store/*.c
#   make FLAVOUR=fuzz build/fuzz/fuzz_jpeg      tests/c/fuzz_jpeg.c
#   make FLAVOUR=tsan run-test_store            builds it and runs it
FLAVOUR ?= release
OUT := build/$(FLAVOUR)

FLAGS_release := -O3
FLAGS_asan := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
FLAGS_tsan := -O1 -fsanitize=thread
FLAGS_fuzz := -O2 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
LINK_fuzz := -fsanitize=fuzzer
ifeq ($(FLAVOUR),fuzz)
CC := clang
endif

# Contraction into fused multiply-adds would make results depend on the instruction level.
C_DIALECT := -std=c11 -D_GNU_SOURCE -DFL_HAVE_PNG -DFL_HAVE_WEBP -Icsrc -ffp-contract=off \
	-fno-math-errno -Wall -Wextra
# Line numbers serve profiles and sanitizers, and compile much sooner than a debugger's -g.
DEBUG_INFO ?= -g1
C_FLAGS := $(C_DIALECT) -Werror $(DEBUG_INFO) -fPIC -fvisibility=hidden -pthread $(FLAGS_$(FLAVOUR))
C_LIBRARIES := -ljpeg -lisal -lwebp -lm -ldl
# The tests compare our PNG decoder with these.
REFERENCE_LIBRARIES := -lpng -lz

CORE_SOURCES := $(shell find csrc -name '*.c' -not -path 'csrc/python/*')
CORE_OBJECTS := $(CORE_SOURCES:%.c=$(OUT)/%.o)
BINDING_OBJECTS := $(patsubst %.c,$(OUT)/%.o,$(wildcard csrc/python/*.c))
TEST_SUPPORT := $(patsubst %.c,$(OUT)/%.o,$(wildcard tests/c/support/*.c))
PYTHON_INCLUDES = $(shell $(PY) -c 'import numpy, sysconfig; \
	print("-isystem", sysconfig.get_path("include"), "-isystem", numpy.get_include())')

$(OUT)/csrc/python/%.o: EXTRA_FLAGS = $(PYTHON_INCLUDES)
$(OUT)/tests/%.o: EXTRA_FLAGS = -Itests/c
$(OUT)/%.o: %.c
	@mkdir -p $(@D)
	@echo "  CC $<"
	@$(CC) $(C_FLAGS) $(EXTRA_FLAGS) -MMD -MP -c $< -o $@

$(OUT)/csrc/cuda/finish.o: EXTRA_FLAGS = -DFL_HAVE_PTX_FILE -Ibuild
$(OUT)/csrc/cuda/finish.o: build/finish_ptx.inc
build/finish_ptx.inc: tools/gpu_ptx.py csrc/cuda/finish.cu csrc/cuda/finish_element.h
	@echo "  PTX csrc/cuda/finish.cu"
	@$(PYTHON) $< $@

# Linked under another name first: a running process may have the old file mapped.
MODULE := fastloader/_core.so
$(MODULE): $(CORE_OBJECTS) $(BINDING_OBJECTS)
	@$(CC) $(C_FLAGS) -shared $^ $$($(PYTHON) tools/libjpeg_by_path.py $(OUT)/stub.so $(CC)) \
		$(C_LIBRARIES) -o $(OUT)/_core.so && mv $(OUT)/_core.so $@

# Sections that a program never reaches are dropped, with the references that they make.
C_FLAGS += -ffunction-sections -fdata-sections
LINK_PROGRAM = @$(CC) $(C_FLAGS) $(LINK_$(FLAVOUR)) -Wl,--gc-sections $^ $(C_LIBRARIES) $(REFERENCE_LIBRARIES) -o $@
objects_of = $(patsubst %.c,$(OUT)/%.o,$(wildcard tests/c/$(1).c tests/c/$(2)/*.c))

.SECONDEXPANSION:
$(OUT)/test_%: $$(call objects_of,test_$$*,$$*) $(TEST_SUPPORT) $(CORE_OBJECTS)
	$(LINK_PROGRAM)
# The fuzzers need only the code that parses bytes, and the rest is slow to compile for them.
PARSER_OBJECTS := $(filter $(addprefix $(OUT)/csrc/,base/% io/% codec/% engine/cache/value.o),$(CORE_OBJECTS))
$(OUT)/fuzz_%: $(OUT)/tests/c/fuzz_%.o $(TEST_SUPPORT) $(PARSER_OBJECTS)
	$(LINK_PROGRAM)
$(OUT)/time_%: $(OUT)/benchmarks/c/time_%.o $(TEST_SUPPORT) $(CORE_OBJECTS)
	$(LINK_PROGRAM)

C_TESTS := $(sort $(basename $(notdir $(wildcard tests/c/test_*.c))) \
	$(addprefix test_,$(filter-out support,$(notdir $(patsubst %/,%,$(dir $(wildcard tests/c/*/*.c)))))))
FUZZERS := $(basename $(notdir $(wildcard tests/c/fuzz_*.c)))

# Older sanitizer runtimes crash at start under the wider address randomisation of newer kernels.
# Containers may forbid turning it off, hence the trial.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)
LAUNCH = $(if $(filter-out release,$(FLAVOUR)),$(FIXED_ADDRESSES))

run-test_%: $(OUT)/test_%
	$(LAUNCH) $<

# The other targets need no seeds.
run-fuzz_jpeg: $(OUT)/jpeg-seeds.stamp
$(OUT)/jpeg-seeds.stamp: $(OUT)/fuzz_jpeg
	@$(MAKE) FLAVOUR=release build/release/test_jpeg_seek
	@mkdir -p $(OUT)/corpus/jpeg
	@build/release/test_jpeg_seek --corpus $(OUT)/corpus/jpeg && touch $@

# The corpus grows from run to run; an input that fails is saved beside it.
run-fuzz_%: $(OUT)/fuzz_%
	@mkdir -p $(OUT)/corpus/$*
	@echo "  FUZZ $* for $(FUZZ_SECONDS) s"
	@$(LAUNCH) $< -max_total_time=$(FUZZ_SECONDS) -timeout=60 -artifact_prefix=$(OUT)/$*- \
		$(OUT)/corpus/$* > $<.log 2>&1 || { tail -n 100 $<.log; exit 1; }
	@tail -n 1 $<.log

.SECONDARY:
-include $(shell find $(OUT) -name '*.d' 2>/dev/null)
