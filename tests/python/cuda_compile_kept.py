"""Gives NVRTC every kernel that `pytest --everywhere=opencl --keep-kernels=CACHE` ran."""

import sys
from pathlib import Path

from cuda_support import ARCHITECTURES, stored_kernels, translate, with_local_memory

kernels = translate(stored_kernels(Path(sys.argv[1]), "opencl"))
assert kernels
for architecture in ARCHITECTURES:
    spilling = with_local_memory(kernels, architecture)
    print(f"{architecture}: {len(spilling)} of {len(kernels)} kernels have local memory")
