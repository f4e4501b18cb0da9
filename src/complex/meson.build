core_sources += files('apply.c', 'arithmetic.c', 'exponential.c', 'logarithm.c', 'power.c')
