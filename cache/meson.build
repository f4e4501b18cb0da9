store_include = include_directories('.')
store_sources = files('connection.c', 'files.c', 'schema.c', 'settings.c', 'store.c')

jitcache_program = executable(
  'jitcache',
  store_sources,
  files('catalog.c', 'commands.c', 'jitcache.c', 'print.c'),
  dependencies: [sqlite_dep, xxhash_dep],
  install: true,
)
