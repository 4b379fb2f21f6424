"""`T` itself. The modules beside this one declare its names."""

from tirls.api.table import Namespace

T = Namespace("T")
CUDA = Namespace("T.cuda")
T.define("cuda", CUDA, "CUDA's own operations.", since="0.25")
