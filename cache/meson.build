store_include = include_directories('.')
store_sources = files('connection.c', 'files.c', 'format.c', 'schema.c', 'settings.c', 'store.c')
catalog_sources = files('bundle.c', 'catalog.c')

runtime_sources_for_doctor = files(
  '../src/backend/child.c',
  '../src/backend/cpu.c',
  '../src/backend/native.c',
  '../src/backend/object.c',
  '../src/base/device_id.c',
  '../src/base/error.c',
  '../src/device/cuda/libraries.c',
  '../src/device/opencl/library.c',
  '../src/runtime/settings.c',
)

jitcache_program = executable(
  'jitcache',
  store_sources,
  catalog_sources,
  files('commands.c', 'doctor.c', 'jitcache.c', 'print.c', 'transfer.c'),
  embedded_templates, # for the build's digest
  op_lists, # which write_file.c's headers include
  files('../src/exchange/write_file.c'),
  runtime_sources_for_doctor,
  include_directories: [public_include, src_include, jfpp_include, store_include],
  dependencies: [sqlite_dep, xxhash_dep, dependency('threads'), dependency('dl')],
  install: true,
  install_tag: 'bin',
)
