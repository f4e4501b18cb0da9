core_sources += files('nonzero.c')
