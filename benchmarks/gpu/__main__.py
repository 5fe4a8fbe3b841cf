import importlib
import importlib.util
import sys


def main(name, folder):
    """Returns whether the benchmark missed its target."""
    if not importlib.util.find_spec("torchvision"):
        print("skipped: torchvision is not installed")
        return False
    import torch

    has_gpu = torch.cuda.is_available()
    if name != "loading" and not has_gpu:
        print("skipped: there is no GPU")
        return False
    print(f"torch {torch.__version__},", torch.cuda.get_device_name() if has_gpu else "no GPU")
    return not importlib.import_module(f"{__package__}.{name}").run(
        folder, "cuda" if has_gpu else "cpu"
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
