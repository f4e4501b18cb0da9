store_include = include_directories('.')
store_sources = files('connection.c', 'files.c', 'format.c', 'schema.c', 'settings.c', 'store.c')
catalog_sources = files('catalog.c')

jitcache_program = executable(
  'jitcache',
  store_sources,
  catalog_sources,
  files('commands.c', 'jitcache.c', 'print.c'),
  dependencies: [sqlite_dep, xxhash_dep],
  install: true,
)
