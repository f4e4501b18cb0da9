core_sources += files('random.c')
