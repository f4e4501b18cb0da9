core_sources += files(
  'absorb.c', 'convolve.c', 'correlate.c', 'pool.c', 'staging.c', 'tiles.c', 'weights.c',
  'window.c',
)
