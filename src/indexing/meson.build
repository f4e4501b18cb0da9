core_sources += files('bounds.c', 'gather.c', 'gradient.c', 'moves.c', 'selected.c', 'subscripts.c')
