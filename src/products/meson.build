core_sources += files(
  'contract.c', 'einsum.c', 'gradient.c', 'library.c', 'matmul.c', 'routine.c', 'tensors.c', 'tiled.c',
)
