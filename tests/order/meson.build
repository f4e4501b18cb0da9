# It reaches inside, for the quicksort's fallback.
test(
  'sorting',
  executable(
    'test_sorting',
    'test_sorting.c',
    include_directories: tests_include,
    dependencies: [core_internal_dep, dependency('threads'), cc.find_library('m')],
  ),
  env: core_environment,
  suite: 'order',
  timeout: 120,
)
