"""Numba support: compilation and the kernel cache, structs, SIMD vectors and LLVM intrinsics."""
