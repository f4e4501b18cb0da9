core_sources += files('convolve.c', 'launch.c', 'matmul.c', 'sums.c', 'walk.c')
