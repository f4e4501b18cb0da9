core_sources += files('apply.c')
