# `make test-oldest`: the tests that bear on other libraries, with their oldest supported releases.
OLDEST_TESTS := $(foreach name,versions drop_in transforms policies timm pretrained_transforms \
	mixing masks_and_boxes hugging_face torch_frameworks pillow_programs \
	deferred_images,$(wildcard tests/*/test_$(name).py))

# Their reference needs what these releases lack, such as make_params or a filter given by name.
NEEDS_NEWER := test_distributions test_workers_mix_as test_detection_batches \
	test_with_transform_gets_lazy test_a_loader_augments_as test_a_loader_weighs prefetcher \
	augmix-m5 torchvisions_blur test_containers_choose test_image_dataset
MASKS_NEED_NEWER := test_one_draw_moves and (short or exact or ssd)
# One level of instructions is enough here.
OLDEST_CHOICE := not avx $(NEEDS_NEWER:%=and not %) and not ($(MASKS_NEED_NEWER))
# Keras 3.7 uses up an epoch of one batch to build a model, needs an Input where a dataset's shapes
# are unknown, and logs a wrong loss on replicas. TensorFlow 2.18 keeps a finished dataset alive.
OLDEST_KERAS_CHOICE := not (its_probing and 64) and not streams_of_unknown_length \
	and not own_kind_of_array and not replicas_split_each and not outlives_its_dataset

.PHONY: test-oldest test-oldest-torch test-oldest-tensorflow
test-oldest: test-oldest-torch test-oldest-tensorflow

# With AVX-512 this torchvision resizes bytes as floats, which is one level off the exact tests.
test-oldest-torch: build $(OLDEST_VENV)/oldest.stamp
	ATEN_CPU_CAPABILITY=avx2 $(OLDEST_VENV)/bin/python -m pytest $(OLDEST_TESTS) \
		-k '$(OLDEST_CHOICE)' $(or $(ARGS),-n $(JOBS) --dist worksteal)

test-oldest-tensorflow: build $(OLDEST_TENSORFLOW_VENV)/oldest-tensorflow.stamp $(VENV)/test.stamp
	FASTLOADER_TENSORFLOW_VENV=$(OLDEST_TENSORFLOW_VENV) FASTLOADER_CASES='$(OLDEST_KERAS_CHOICE)' \
		$(PY) -m pytest tests/integrations/test_tensorflow_and_jax.py
