"""`tvm.relay`: graphs that are built by calls in Python, as in TVM 0.6 to 0.19."""

from tirls.api.relay import image, nn, qnn, running, tensors, windows
from tirls.api.relay.namespace import RELAY

__all__ = ["RELAY", "image", "nn", "qnn", "running", "tensors", "windows"]
