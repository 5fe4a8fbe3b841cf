"""Calls of torch, torchvision and torchcodec on image tensors, for programs.py."""

import copy
import ctypes
import io
import pickle
import threading

import numpy as np
import torch
import torchvision
from PIL import Image
from pillow_calls import path
from programs import Call, contents, digest, is_deferred, outline
from torch.nn import functional as nn
from torch.utils.data import default_collate
from torch.utils.dlpack import from_dlpack, to_dlpack
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms import functional as F1
from torchvision.transforms.functional import to_tensor
from torchvision.transforms.v2 import functional as F2

from fastloader._adapters.torch import deferred
from fastloader._adapters.torch.images import images_of

SOURCES, CALLS = [], []
U8, F32 = torch.uint8, torch.float32


@outline.register(torch.Tensor)
def _(tensor):
    layout = tuple(tensor.shape), tensor.stride(), tensor.storage_offset(), tensor.dtype
    flags = tensor.requires_grad, tensor.is_inference(), tensor.is_leaf
    return deferred.class_of(tensor), type(tensor).__name__, layout, flags


@outline.register(dict)
def _(items):
    return {key: outline(value) for key, value in items.items()}


@contents.register(torch.Tensor)
def _(tensor):
    values = tensor.detach().as_subclass(torch.Tensor).flatten().clone()
    if values.is_floating_point():
        values = values.nan_to_num(7.0)
    data = torch.empty(values.shape, dtype=values.dtype).copy_(values).view(U8).numpy().tobytes()
    return digest(data), outline(tensor), getattr(tensor, "note", None)


def add(table, covered):
    def add_call(name, run=None, weight=1):
        if run is None:
            return lambda run: add_call(name, run, weight)
        table.append(Call(name, run, covered, weight))
        return run

    return add_call


covered, uncovered = add(CALLS, True), add(CALLS, False)
source, uncovered_source = add(SOURCES, True), add(SOURCES, False)


def anything(s):
    return s.pick(torch.Tensor, lambda t: not isinstance(t, tv_tensors.BoundingBoxes))


def image(s, *dtypes, ndim=(3, 4)):
    """Returns a tensor, nearly always one that is shaped as images are and has one of `dtypes`."""

    def fits(tensor):
        is_image = tensor.ndim in ndim and tensor.shape[-3] in (1, 3) and min(tensor.shape[-2:]) > 3
        return is_image and tensor.dtype in (dtypes or (U8, F32))

    if s.usually(False, True):
        return anything(s)
    tensor = s.pick(torch.Tensor, fits)
    if is_deferred(tensor):
        s.is_odd |= not images_of(tensor).axes.endswith("cyx")
    s.is_odd |= isinstance(tensor, tv_tensors.Mask) or tensor.is_inference()
    return tensor


def whole(s, *dtypes):
    """Returns a new tensor, which can be changed in place without being computed."""
    tensor = image(s, *dtypes)
    if s.rng.random() < 0.5:
        s.is_odd = True
        return tensor
    return tensor.clone()


def api(s):
    return s.choice(F1, F2)


def size(s):
    return [s.rng.randint(2, 70), s.usually(s.rng.randint(2, 70), 1, 0, -1, 2.5)]


def box(s, tensor):
    height, width = tensor.shape[-2:]
    top, left = s.rng.randrange(height // 2 + 1), s.rng.randrange(width // 2 + 1)
    sides = s.rng.randint(2, max(height - top, 2)), s.rng.randint(2, max(width - left, 2))
    return s.usually(top, -3, 99), s.usually(left, -2), sides[0], s.usually(sides[1], 0, 1, 120)


def factor(s):
    return s.usually(s.rng.uniform(0, 2), 0, 1, 3, -1, "a", float("nan"), torch.tensor(0.7))


def operand(s, tensor):
    per_channel = torch.tensor([s.rng.uniform(0.1, 3) for _ in range(tensor.shape[-3])])
    plain = s.choice(255.0, 127.5, s.rng.uniform(-3, 3), per_channel.view(-1, 1, 1))
    odd = 2, 0, 0.0, True, 1e39, 2**70, 1j, np.float32(0.3), per_channel, torch.tensor(3), "a"
    return s.usually(plain, *odd, per_channel.double().view(-1, 1, 1), torch.tensor(0.5).half())


def statistics(s, tensor):
    count = s.usually(s.choice(1, tensor.shape[-3]), 2, 3)
    values = [s.usually(s.rng.uniform(0.1, 0.6), 0, 1, 1e-50, -2) for _ in range(count)]
    return s.choice(list, tuple, torch.tensor, np.array)(values)


def file_tensor(s):
    file = path(s)
    # torchvision itself crashes on a damaged PNG, and leaves some of a palette image unwritten.
    if file.name in ("cut.png", "spoilt.png", "mask.png", "few.png", "alphas.png"):
        file = file.with_name("cut.jpg")
    return torch.from_numpy(np.fromfile(file, np.uint8))


def opened(s):
    image = Image.open(path(s))
    return image.convert(s.choice("RGB", "RGB", "RGB", "L"))


source("to_tensor", lambda s: to_tensor(opened(s)), 2)
source("pil_to_tensor", lambda s: F1.pil_to_tensor(opened(s)), 2)
source("to_image", lambda s: F2.to_image(opened(s)), 2)
uncovered_source("any mode", lambda s: s.choice(to_tensor, F2.to_image)(Image.open(path(s))))
uncovered_source("Mask", lambda s: tv_tensors.Mask(Image.open(path(s))), 0.5)
uncovered_source(
    "thin", lambda s: to_tensor(opened(s).crop((0, 0, *s.choice((1, 5), (5, 1))))), 0.3
)


@uncovered_source("decode_image", weight=2)
def _(s):
    mode = torchvision.io.ImageReadMode[
        s.usually(s.choice("RGB", "UNCHANGED"), "GRAY", "RGB_ALPHA")
    ]
    decode = s.usually(torchvision.io.decode_image, torchvision.io.decode_jpeg)
    return decode(file_tensor(s), mode, apply_exif_orientation=s.rng.random() < 0.3)


def array_of(s):
    """Returns levels in one of the orders that scripts give them, in memory of their own."""
    pixels = np.array(opened(s))
    if pixels.ndim == 3:
        pixels = s.choice(pixels, pixels.transpose(2, 0, 1), pixels.transpose(2, 0, 1).copy())
    s.is_odd |= sorted(pixels.shape)[-2] < 5
    return s.usually(pixels, pixels[1:, 1:], pixels[::-1], pixels[None], pixels.view(np.int8), [1])


@uncovered_source("from_numpy", weight=2)
def _(s):
    pixels = array_of(s)
    return pixels, torch.from_numpy(pixels)


@source("floats of an array")
def _(s):
    pixels = array_of(s)
    tensor = torch.from_numpy(pixels)
    return s.choice(tensor.float, tensor.long, lambda: tensor[..., 1:, :] / 255)(), tensor, pixels


@source("to_tensor of an array")
def _(s):
    pixels = np.array(opened(s))
    s.is_odd |= min(pixels.shape[:2]) < 5 or pixels.ndim == 2
    return to_tensor(pixels), F2.to_image(pixels), pixels


uncovered("change an array", lambda s: s.pick(np.ndarray)[1::2].fill(s.rng.randrange(99)), 3)


@uncovered_source("in inference mode", weight=0.5)
def _(s):
    with torch.inference_mode():
        return s.choice(to_tensor, F2.to_image)(opened(s))


try:
    from torchcodec.decoders import decode_image
except ImportError:  # It has no release for the oldest torch.
    pass
else:
    uncovered_source(
        "torchcodec",
        lambda s: decode_image(
            path(s), mode=s.usually(s.choice("RGB", "UNCHANGED"), "GRAY", "RGBA")
        ),
    )

# Values

covered("float", lambda s: image(s).float(), 2)
covered(
    "to", lambda s: image(s).to(s.usually(s.choice(F32, torch.half, torch.bfloat16), torch.double))
)
covered(
    "widen", lambda s: image(s).to(s.choice(torch.half, torch.bfloat16)).to("cpu", F32, copy=True)
)
covered("long", lambda s: image(s, U8).long(), 0.5)
covered("byte", lambda s: image(s, F32).mul(s.choice(255, 100, 1)).byte())
covered("clone", lambda s: image(s).clone())
covered("contiguous", lambda s: image(s).contiguous())
covered("channels_last", lambda s: image(s, ndim=[4]).to(memory_format=torch.channels_last))
covered("/ 255", lambda s: image(s) / 255)
covered("* 2 - 1", lambda s: 2 * image(s, F32) - 1)
covered("1 -", lambda s: 1 - image(s, F32), 0.5)
uncovered(
    "any conversion", lambda s: getattr(anything(s), s.choice("float", "int", "contiguous"))()
)
uncovered("any arithmetic", lambda s: anything(s) * 0.5 + 1)
uncovered("in place, anywhere", lambda s: anything(s).mul_(s.choice(2, 0.5)), 2)


@covered("arithmetic", weight=2)
def _(s):
    tensor, name = image(s), s.choice("add", "sub", "mul", "div")
    return getattr(s.choice(torch, torch.Tensor), name)(tensor, operand(s, tensor))


@covered("arithmetic in place", weight=2)
def _(s):
    tensor = whole(s, F32)
    return getattr(tensor, s.choice("__iadd__", "sub_", "mul_", "__itruediv__"))(operand(s, tensor))


@covered("normalize", weight=3)
def _(s):
    in_place = s.choice(False, True)
    tensor = (whole if in_place else image)(s, F32, torch.half, torch.bfloat16)
    mean, std = statistics(s, tensor), statistics(s, tensor)
    s.is_odd |= tensor.dtype is not F32 and deferred.class_of(tensor) is not torch.Tensor
    return api(s).normalize(tensor, mean, std, in_place)


covered("convert_image_dtype", lambda s: F1.convert_image_dtype(image(s), s.choice(U8, F32)))
covered(
    "to_dtype", lambda s: F2.to_dtype(image(s), s.choice(U8, F32), scale=s.choice(True, False)), 2
)

# Views

covered("unsqueeze", lambda s: image(s, ndim=[3]).unsqueeze(0), 2)
covered("[0]", lambda s: image(s)[s.usually(0, -1, 5, np.int64(0), True, None)], 2)
covered("permute", lambda s: image(s, ndim=[3]).permute(1, 2, 0))
covered("back to planar", lambda s: image(s, ndim=[3]).permute(1, 2, 0).float().permute(2, 0, 1))
covered("transpose", lambda s: image(s).transpose(-1, -2))
covered("slice", lambda s: image(s)[..., s.rng.randint(0, 2) :, 1 : s.rng.randint(3, 60)], 2)
covered("iterate", lambda s: list(image(s)))
covered("as an Image", lambda s: tv_tensors.Image(image(s)))
uncovered("as a Mask", lambda s: tv_tensors.Mask(anything(s)), 0.5)
uncovered("wrap", lambda s: tv_tensors.wrap(anything(s) + 1, like=s.pick(tv_tensors.Image)), 0.5)
uncovered("as its type", lambda s: torch.ones(3, 4, 5).as_subclass(type(anything(s))), 0.3)
uncovered("channels", lambda s: image(s)[..., s.choice([2, 1, 0], [1, 2, 0], [0, 0, 1], [1]), :, :])
uncovered("last channels", lambda s: anything(s).movedim(0, -1)[..., [2, 0, 1]], 0.5)
uncovered("expand", lambda s: image(s)[..., :1, :, :].expand(*s.choice([3], [2, 3], [2]), -1, -1))
uncovered("repeat", lambda s: anything(s).repeat(*s.choice([3], [1, 3], [2]), 1, 1), 0.5)
uncovered("reshape", lambda s: anything(s).reshape(*s.choice([-1], [3, -1], [1, -1, 2])))
uncovered("view as", lambda s: anything(s).view(s.choice(U8, torch.int8, torch.int32)), 0.3)
uncovered("squeeze", lambda s: anything(s).squeeze())
uncovered("chunk", lambda s: anything(s).chunk(2, s.choice(0, -1)), 0.5)


@uncovered("any index", weight=2)
def _(s):
    items = [0, -1, None, ..., slice(None), slice(1, 3), slice(None, None, 2), slice(2, 2), [0]]
    return anything(s)[tuple(s.rng.choices(items, k=s.rng.randint(1, 3)))]


@uncovered("any permutation")
def _(s):
    tensor = anything(s)
    return tensor.permute(s.rng.sample(range(tensor.ndim), tensor.ndim))


@covered("erase")
def _(s):
    tensor = whole(s)
    colour = torch.full((tensor.shape[-3], 1, 1), 9, dtype=tensor.dtype)
    top, left, height, width = box(s, tensor)
    value = s.usually(s.choice(0, 200, colour), 0.5, 300, -1, torch.ones(2))
    tensor[..., top : top + height, left : left + width] = value
    return tensor


# Geometry

covered("hflip", lambda s: api(s).hflip(image(s)))
covered("vflip", lambda s: api(s).vflip(image(s)))
uncovered("flip", lambda s: anything(s).flip(s.rng.sample([0, -1, -2, -3], s.rng.randint(1, 2))))
covered("center_crop", lambda s: api(s).center_crop(image(s), size(s)))
covered("resize", lambda s: F2.resize(image(s, U8), size(s), blending(s), antialias=smooth(s)), 3)
covered(
    "nearest",
    lambda s: api(s).resize(plain(s), size(s), s.choice(*NEAREST)),
)
# Other builds of torch round otherwise, and then do this themselves.
on_x86 = add(CALLS, torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512"))
on_x86("resize in floats", lambda s: F1.resize(plain(s), size(s), blending(s), None, True), 2)
on_x86("v2 resize of floats", lambda s: F2.resize(image(s, F32), size(s), blending(s), None, True))
uncovered("any resize", lambda s: api(s).resize(anything(s), s.rng.randint(4, 50), blending(s)))
uncovered("rotate", lambda s: api(s).rotate(image(s), s.rng.uniform(-90, 90)), 0.3)
uncovered("five_crop", lambda s: torch.stack(api(s).five_crop(image(s), 4)), 0.5)
NEAREST = InterpolationMode.NEAREST, InterpolationMode.NEAREST_EXACT


def plain(s):
    return image(s).as_subclass(torch.Tensor)


def blending(s):
    usual = s.choice(InterpolationMode.BILINEAR, InterpolationMode.BICUBIC)
    return s.usually(usual, InterpolationMode.LANCZOS, InterpolationMode.BOX)


def smooth(s):
    return s.choice(True, True, False)


@covered("crop", weight=2)
def _(s):
    tensor = image(s)
    return api(s).crop(tensor, *box(s, tensor))


@covered("resized_crop")
def _(s):
    tensor = image(s, U8)
    return F2.resized_crop(tensor, *box(s, tensor), size(s), blending(s), smooth(s))


@covered("pad", weight=2)
def _(s):
    tensor, module = image(s), api(s)
    margins = [s.usually(s.rng.randint(0, 3), -1, 200) for _ in range(s.choice(1, 2, 4))]
    mode = s.usually(s.choice("constant", "constant", "edge", "reflect"), "symmetric")
    colour = [s.rng.randrange(256) for _ in range(tensor.shape[-3] if tensor.ndim > 2 else 1)]
    fill = s.usually(s.choice(0, 77, colour if module is F2 else 3), 0.5, -1, 300, (1, 2), None)
    return module.pad(tensor, margins, fill if mode == "constant" else 0, mode)


@uncovered("interpolate")
def _(s):
    how = s.choice({"size": size(s)}, {"size": 9}, {"scale_factor": 0.5})
    mode = s.choice("nearest", "nearest-exact", "bilinear", "bicubic", "area")
    aligned = s.choice(None, None, None, False, True)
    how["antialias"] = s.choice(False, True)
    return nn.interpolate(image(s, ndim=[4]), mode=mode, align_corners=aligned, **how)


# Colours


def colour_call(name, argument=None):
    def run(s):
        tensor, module = image(s, U8), api(s)
        s.is_odd |= tensor.ndim != 3 or tensor.shape[0] != 3 or tensor.stride(1) < tensor.stride(2)
        s.is_odd |= module is F1 and deferred.class_of(tensor) is not torch.Tensor
        return getattr(module, name)(tensor, *([argument(s)] if argument else []))

    covered(name, run, 0.6)


for _name in "brightness", "contrast", "saturation", "sharpness":
    colour_call(f"adjust_{_name}", factor)
colour_call("adjust_hue", lambda s: s.usually(s.rng.uniform(-0.5, 0.5), 0, 0.5, 0.7))
colour_call("solarize", lambda s: s.usually(s.choice(128, s.rng.uniform(0, 255)), 255, 256, -1))
colour_call("posterize", lambda s: s.usually(s.rng.randint(1, 8), 0, 9))
colour_call("rgb_to_grayscale", lambda s: s.usually(s.choice(1, 3), 2))
for _name in "invert", "autocontrast", "equalize":
    colour_call(_name)
uncovered("colour of floats", lambda s: api(s).adjust_saturation(image(s), factor(s)), 0.3)
uncovered("permute_channels", lambda s: F2.permute_channels(image(s), torch.randperm(3)), 0.5)
uncovered("hue in Pillow", lambda s: api(s).adjust_hue(opened(s), s.rng.uniform(-0.55, 0.55)), 0.5)
uncovered("to_pil_image", lambda s: F1.to_pil_image(image(s, ndim=[3])))

# Batches


def alike(s):
    first = image(s)
    return [first, first.flip(-1), s.usually(first.clone(), first.half(), first[..., 1:])]


covered("stack", lambda s: torch.stack(alike(s)), 2)
covered("cat", lambda s: torch.cat([tensor[None] for tensor in alike(s)]))
covered("default_collate", lambda s: default_collate(alike(s)))
covered("clips", lambda s: default_collate([torch.stack(alike(s), -3)[..., 1:, :, :]] * 2), 0.5)
uncovered("one alone", lambda s: torch.stack([anything(s)]), 0.5)
uncovered("any join", lambda s: s.choice(torch.stack, torch.cat)(alike(s), s.rng.randint(-2, 3)))
uncovered("any two", lambda s: s.choice(torch.stack, torch.cat)([anything(s), anything(s)]))


@uncovered("stack with a real one")
def _(s):
    tensors = alike(s)
    real = torch.ones_like(tensors[0])
    stacked = torch.stack([*tensors, real])
    real.zero_()
    return stacked


@uncovered("copy into a batch")
def _(s):
    tensor = anything(s)
    batch = torch.zeros(
        2, *(side + s.rng.randint(0, 1) for side in tensor.shape), dtype=tensor.dtype
    )
    index = (1, *map(slice, tensor.shape))
    s.choice(lambda: batch[index].copy_(tensor), lambda: batch.__setitem__(index, tensor))()
    return batch, batch._version


@uncovered("v2 with a target", weight=2)
def _(s):
    tensor = tv_tensors.Image(image(s, U8, ndim=[3]))
    height, width = tensor.shape[-2:]
    corners = torch.rand(3, 4) * torch.tensor([width, height, width, height]) / 2
    kind = s.choice(F32, F32, torch.int64)
    boxes = tv_tensors.BoundingBoxes(corners.to(kind), format="XYWH", canvas_size=(height, width))
    boxes = F2.convert_bounding_box_format(boxes, new_format=s.choice("XYXY", "XYWH"))
    target = {"boxes": boxes, "labels": torch.arange(3), "masks": tv_tensors.Mask(tensor[:1] // 99)}
    steps = [
        v2.RandomPhotometricDistort(),
        v2.RandomZoomOut({tv_tensors.Image: (9, 99, 199)[: len(tensor)], "others": 0}, (1, 2)),
        v2.RandomIoUCrop(),
        v2.RandomHorizontalFlip(),
        v2.ScaleJitter((40, 40), (0.5, 1.5)),
        v2.RandomCrop(20, pad_if_needed=True),
        v2.SanitizeBoundingBoxes(),
        v2.ToDtype({tv_tensors.Image: F32, "others": None}),
        v2.ToPureTensor(),
    ]
    tensor, target = v2.Compose([step for step in steps if s.rng.random() < 0.6] or steps)(
        tensor, target
    )
    return tensor, *target.values()


# All that reads values, or reaches past Python


def read_address(tensor):
    tensor = tensor.contiguous()
    return ctypes.string_at(tensor.data_ptr(), tensor.nbytes)


def on_a_thread(function, *arguments):
    results = []
    thread = threading.Thread(target=lambda: results.append(function(*arguments)))
    thread.start()
    thread.join()
    return results[0]


def saved(tensor):
    file = io.BytesIO()
    torch.save(tensor, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def gradient(tensor):
    tensor = tensor.float().requires_grad_()
    (tensor[0] * tensor[0]).sum().backward()
    return tensor.grad


def under(mode, function):
    def run(tensor):
        with mode():
            return function(tensor)

    return run


def with_note(tensor):
    tensor.note = "kept"
    return copy.deepcopy(tensor)


def first_is_base(tensor):
    tensor = tensor.clone().as_subclass(torch.Tensor).clone()
    return tensor[0]._base is tensor


for _name, _function in {
    "numpy": lambda tensor: tensor.numpy(),
    "write through numpy": lambda tensor: np.asarray(tensor).fill(3),
    "tolist": lambda tensor: digest(repr(tensor.tolist()).encode()),
    "repr": repr,
    "sum": lambda tensor: tensor.sum(),
    "data_ptr": read_address,
    "to_dlpack": lambda tensor: from_dlpack(to_dlpack(tensor)),
    "from_dlpack": np.from_dlpack,
    "pickle": lambda tensor: pickle.loads(pickle.dumps(tensor)),
    "save": saved,
    "copy": copy.copy,
    "deepcopy": with_note,
    "detach": lambda tensor: tensor.detach(),
    "data": lambda tensor: tensor.data,
    "Tensor": torch.Tensor,
    "tensor": torch.tensor,
    "as_tensor": torch.as_tensor,
    "operator": torch.ops.aten.neg.default,
    "zeros_like": torch.zeros_like,
    "rand_like": torch.rand_like,
    "zero_": lambda tensor: tensor.zero_(),
    "unsqueeze_": lambda tensor: tensor.unsqueeze_(0),
    "resize_": lambda tensor: tensor.clone().resize_(tensor.numel() + 99)[: tensor.numel()].clone(),
    "set_": lambda tensor: tensor.set_(torch.ones(3, 5, 5, dtype=tensor.dtype)),
    "out": lambda tensor: torch.mul(torch.ones_like(tensor), 2, out=tensor),
    "share_memory_": lambda tensor: tensor.clone().share_memory_(),
    "gradient": gradient,
    "_base": first_is_base,
    "on a thread": lambda tensor: on_a_thread(torch.clone, tensor),
    "in inference mode": under(torch.inference_mode, lambda tensor: tensor.float().add_(1)),
    "read in inference mode": under(torch.inference_mode, torch.sum),
    "without torch functions": under(torch._C.DisableTorchFunction, lambda tensor: tensor + 1),
    "as tv_tensors": under(lambda: tv_tensors.set_return_type("TVTensor"), lambda t: t.float() * 2),
    "types": lambda t: (type(t) in {torch.Tensor}, isinstance(t, torch.FloatTensor), len(t)),
}.items():
    uncovered(_name, lambda s, function=_function: function(anything(s)), 0.25)
