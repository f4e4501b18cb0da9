core_sources += files(
  'convolve.c', 'correlate.c', 'pool.c', 'staging.c', 'tiles.c', 'weights.c', 'window.c',
)
