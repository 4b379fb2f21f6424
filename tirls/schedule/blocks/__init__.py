"""The primitives of `Schedule`, as functions from one immutable `State` to the next.

Each takes the state, handles of blocks and loops, and the span of its call, which all that it makes carries. It returns
an `Outcome`, or raises `Refusal`. Its preconditions are TVM's, and where those let a wrong program through it has more.

    state, edits            the function, handles, and the one way to change it
    dataflow, boxes         who touches what; the box that a loop body touches, and loops over such a box
    inverse, reducers       undoing an index map; reading a reduction
    legality, readiness     dependences between iterations; whether a block that has moved finds its inputs
"""
