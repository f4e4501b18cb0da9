core_sources += files(
  'activations.c',
  'attention.c',
  'clipping.c',
  'layers.c',
  'losses.c',
  'optimisers.c',
)
