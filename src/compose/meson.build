core_sources += files(
  'axes.c',
  'bounds.c',
  'matrices.c',
  'promotion.c',
  'ranges.c',
  'repetition.c',
  'statistics.c',
)
