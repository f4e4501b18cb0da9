core_sources += files('subscripts.c')
