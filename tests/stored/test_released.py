"""What users stored with the released commit still opens, and gives what it gave then.

recordings.py made the files in release-2b4d1d3/ from the objects in cases.py.
"""

import io
import json
import pickle
from pathlib import Path

import pytest
import torch
from helpers import run_python
from stored import cases
from stored.recordings import RECORDED, Recordings

import fastloader

DIGESTS = json.loads((RECORDED / "digests.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of damaged files, for one


def recorded(*kinds):
    return [key for key in DIGESTS if key.partition("/")[0] in kinds]


PICKLES = recorded(*cases.USES)
# These now draw other numbers, unless they have loaded a released state.
DRAW_ANEW = ["epochs/engine, torch's seed", "epochs/engine, torch's generator"]
DRAW_ANEW += ["epochs/processes, seeded"]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return Recordings(tmp_path_factory.mktemp("release"))


def names_in(data):
    """Returns the dotted name of each class and function of ours that a pickle's opcodes import."""
    names = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Reader(io.BytesIO(data)).load()
    return {name for name in names if name.startswith("fastloader.")}


def private_names_in(data):
    return {name for name in names_in(data) if "._" in name}


@pytest.mark.parametrize("key", PICKLES)
def test_a_released_pickle_works_and_is_saved_again_under_public_names(release, key):
    value = pickle.loads(release.files[key])
    saved_again = pickle.dumps(value)
    assert cases.behaviour(key, value, release.folder) == DIGESTS[key]
    assert private_names_in(saved_again) == set()
    assert cases.behaviour(key, pickle.loads(saved_again), release.folder) == DIGESTS[key]


def test_new_pickles_name_only_public_paths_and_behave_as_the_released_ones(release):
    for key, value in cases.objects(release.folder):
        for protocol in (2, pickle.HIGHEST_PROTOCOL):  # torch.save uses the first
            assert private_names_in(data := pickle.dumps(value, protocol)) == set(), key
        if key in DIGESTS:
            assert cases.behaviour(key, pickle.loads(data), release.folder) == DIGESTS[key], key


def test_the_cases_hold_every_public_transform_dataset_and_sampler(release):
    values = [value for key, value in cases.objects(release.folder) if key.endswith("/unused")]
    modules = fastloader.transforms, fastloader.datasets, fastloader.samplers
    public = {f"{module.__name__}.{name}" for module in modules for name in module.__all__}
    assert public - names_in(pickle.dumps(values)) == set()


def test_the_released_pickles_do_name_private_modules(release):
    names = private_names_in(release.files["transform/Resize/unused"])
    assert "fastloader.transforms._resize.Resize" in names


def test_torch_loads_a_released_checkpoint(release):
    checkpoint = torch.load(io.BytesIO(release.files["checkpoint.pt"]), weights_only=False)
    assert len(checkpoint) == len(recorded("transform")) // 2
    for name, transform in checkpoint.items():
        key = f"transform/{name}/unused"
        assert cases.behaviour(key, transform, release.folder) == DIGESTS[key], name


def test_torch_loads_only_weights_once_the_public_classes_are_allowed():
    resize = fastloader.transforms.Resize(8)
    torch.save(resize, file := io.BytesIO())
    file.seek(0)
    with torch.serialization.safe_globals([type(resize), type(resize.interpolation), getattr]):
        assert repr(torch.load(file, weights_only=True)) == repr(resize)


def test_torch_loads_only_weights_of_a_released_checkpoint_given_the_old_names(release):
    flip = fastloader.transforms.RandomVerticalFlip
    with torch.serialization.safe_globals(
        [(flip, "fastloader.transforms._flip.RandomVerticalFlip")]
    ):
        assert type(torch.load(io.BytesIO(release.files["flip.pt"]), weights_only=True)) is flip


@pytest.mark.parametrize("key", ["other/Weighted/used", "dataset/Stream of shards/used"])
def test_a_program_that_has_not_imported_fastloader_loads_a_released_pickle(release, tmp_path, key):
    (file := tmp_path / "pickle").write_bytes(release.files[key])
    code = "import pickle, sys; print(len(list(pickle.load(open(sys.argv[1], 'rb')))))"
    assert int(run_python(code, file)) == len(list(pickle.loads(release.files[key])))


def test_no_stand_in_for_a_released_module_hides_a_real_one():
    code = """
        import sys, fastloader
        ours = [name for name in sys.modules if name.startswith("fastloader.")]
        print(*(name for name in ours if sys.modules[name].__spec__ is None))
    """
    stand_ins = run_python(code).split()
    assert "fastloader._common.errors" in stand_ins
    root = Path(fastloader.__file__).parents[1]
    for path in (root / name.replace(".", "/") for name in stand_ins):
        assert not path.with_suffix(".py").exists() and not (path / "__init__.py").exists()


def test_a_name_that_was_never_released_is_refused():
    with pytest.raises(AttributeError, match="Missing"):
        pickle.loads(b"cfastloader._common.errors\nMissing\n.")


@pytest.mark.parametrize("key", recorded("fingerprint"))
def test_a_fingerprint_is_the_released_one(release, key):
    make = cases.datasets(release.folder)[key.split("/")[1]]
    assert cases.fingerprints(make) == DIGESTS[key]


@pytest.mark.parametrize("key", [key for key in recorded("epochs") if key not in DRAW_ANEW])
def test_seeded_epochs_are_the_released_ones(release, key):
    make = cases.loaders(release.folder)[key.split("/")[1]]
    assert cases.two_epochs(make) == DIGESTS[key]


@pytest.mark.parametrize("key", DRAW_ANEW)
def test_a_released_state_of_an_unused_loader_keeps_the_released_epochs(release, key):
    make = cases.loaders(release.folder)[key.split("/")[1]]
    state = make().state_dict() | {"version": 1, "generators": {}}
    state = {key: state[key] for key in state.keys() - {"workers", "seeded_batches", "rank"}}
    assert cases.two_epochs(make, state) == DIGESTS[key] != cases.two_epochs(make)


@pytest.mark.parametrize("key", recorded("state"))
def test_a_released_state_resumes_as_it_did(release, key):
    make = cases.loaders(release.folder)[key.split("/")[1]]
    route, resumed, following = cases.two_epochs(make, json.loads(release.files[key]))
    assert [route, resumed] == DIGESTS[key][:2]
    # Ranks now keep their streamed shards from epoch to epoch, so that none leaves a sample out
    # for good. Only the epoch of the state goes on in the released order.
    if "distributed shards" not in key:
        assert following == DIGESTS[key][2]


@pytest.mark.parametrize("key", recorded("loader"))
def test_a_released_pickle_of_a_loader_goes_on_as_it_did(release, key):
    found = cases.next_epoch(pickle.loads(release.files[key]))
    # The epoch after this one has the new order of streamed shards, as in the test above.
    compared = 2 if key == "loader/engine, distributed shards/in mid-epoch" else 3
    assert found[:compared] == DIGESTS[key][:compared]
