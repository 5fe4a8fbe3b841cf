"""The kind of order that goes with each way of reaching a dataset's samples."""

from .access import Access
from .order import Order
from .sampler_order import IterableOrder, SamplerOrder
from .stream_order import StreamOrder

ORDERS: dict[Access, type[Order]] = {
    Access.INDEXED: SamplerOrder,
    Access.STREAMED: StreamOrder,
    Access.ITERATED: IterableOrder,
}
