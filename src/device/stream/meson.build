core_sources += files('api.c', 'groups.c', 'pieces.c', 'pipeline.c', 'products.c', 'sharing.c')
