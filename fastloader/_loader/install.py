"""Makes torch.utils.data.DataLoader ours."""


def install() -> None:
    """Makes every torch.utils.data.DataLoader that is looked up from now on fastloader's.

    Call it before importing the modules that make loaders.
    """
    # These import torch, which is optional.
    from .._adapters.torch.iterators import replace_data_loader
    from .data_loader import DataLoader

    replace_data_loader(DataLoader)
