"""Operators as tensor expressions: one library, for `topi.*` in users' files and for the operators of graphs.

An operator is a plain typed function from tensors to a tensor. It runs under a `Host`, and all that it makes has the
span of the current call. Its stages have TVM's names, tags and axes, because users' schedules reach into them. Shapes
that do not fit raise `DiagnosticError` with the arithmetic, so an operator is its own shape rule too.

    elementwise   unary, combine, zipped, cast, clip, where, full, broadcast_to, relu, prelu, bias_add, ...
    reductions    reduce, mean, arg_reduce, collapse_sum, softmax, log_softmax, nll_loss
    transforms    transpose, reshape, flatten, squeeze, concatenate, split, layout_transform, meshgrid, ...
    blocks        depth_to_space, space_to_batch_nd and their inverses
    indexing      strided_slice, take, gather, gather_nd, one_hot, sequence_mask, trilu, arange, ...
    scattering    scatter_elements, scatter_nd
    scans         cumsum, cumprod
    sorting       sort, argsort, topk, searchsorted
    padding       pad, pad_from_edges, dilate
    products      matmul, dense, tensordot, einsum
    convolution   conv, depthwise_conv2d, conv_transpose
    pooling       pool, adaptive_pool, global_pool
    norms         batch_norm, layer_norm, rms_norm, group_norm, instance_norm, lrn
    resizing      resize, upsampling
    schedules     default schedules for any of them

They are written with `base` (`compute`, `reduction`, `at`, `shape_of`), `shapes`, `layouts`, `windows` and
`statements`.
"""
