core_sources += files('bounds.c', 'device_moves.c', 'gather.c', 'gradient.c', 'moves.c', 'selected.c', 'subscripts.c')
