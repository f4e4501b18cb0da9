core_sources += files('axes.c', 'promotion.c')
