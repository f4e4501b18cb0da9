store_for_tests = static_library(
  'store_for_tests',
  store_sources,
  catalog_sources,
  dependencies: [sqlite_dep, xxhash_dep],
  build_by_default: false,
)

foreach name, arguments : {'store': [], 'faults': [], 'jitcache': [jitcache_program]}
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    include_directories: [store_include, tests_include],
    link_with: store_for_tests,
    dependencies: sqlite_dep,
  )
  test(name, program, args: arguments, suite: 'cache', timeout: 120)
endforeach
