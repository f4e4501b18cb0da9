core_sources += files('bounds.c', 'gather.c', 'moves.c', 'selected.c', 'subscripts.c')
