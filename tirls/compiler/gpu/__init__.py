"""The "cuda" target: passes, PTX, CUDA C, and the two ways to run a kernel.

It takes IR with `THREAD` loops. A reduction across threads is a `Block` with a reduction axis on such a loop, or the
statement of a `tirls.analysis.threads.Allreduce`.

    passes     the list of passes, which ends in a host function that invokes one function for each kernel
    nvvm, ptx  those kernels as LLVM IR, and as PTX
    cuda_c     the same kernels as CUDA C
    launcher   launches them on a GPU, through `driver`
    emulation  turns them into code for the CPU, with the same threads and barriers
"""
