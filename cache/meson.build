store_include = include_directories('.')
store_sources = files('connection.c', 'files.c', 'schema.c', 'settings.c', 'store.c')
