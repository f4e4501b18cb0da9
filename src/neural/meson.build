core_sources += files(
  'activations.c',
  'attention.c',
  'clipping.c',
  'embedding.c',
  'layers.c',
  'losses.c',
  'optimisers.c',
)
