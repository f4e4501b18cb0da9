store_for_tests = static_library(
  'store_for_tests',
  store_sources,
  catalog_sources,
  dependencies: [sqlite_dep, xxhash_dep],
  build_by_default: false,
)

foreach name, arguments : {
  'bundle': [],
  'faults': [],
  'formats': files('format-1.sqlite', 'corpus/format-1.bundle'),
  'jitcache': [jitcache_program],
  'store': [],
}
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    include_directories: [store_include, tests_include],
    link_with: store_for_tests,
    dependencies: sqlite_dep,
  )
  test(name, program, args: arguments, suite: 'cache', timeout: 120)
endforeach

if get_option('fuzz')
  instruments = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all']
  executable(
    'fuzz_bundle',
    'fuzz_bundle.c',
    '../../cache/bundle.c',
    '../../cache/format.c',
    c_args: instruments + ['-O1', '-g'],
    link_args: instruments,
    include_directories: store_include,
    dependencies: xxhash_dep,
  )
else
  # So that it is compiled and linted all the same.
  static_library(
    'fuzz_bundle', 'fuzz_bundle.c', include_directories: store_include, dependencies: xxhash_dep,
  )
endif
