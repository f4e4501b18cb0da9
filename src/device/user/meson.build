core_sources += files('code.c')
