core_sources += files(
  'contract.c', 'einsum.c', 'library.c', 'matmul.c', 'routine.c', 'tensors.c', 'tiled.c',
)
