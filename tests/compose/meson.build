test(
  'compose',
  executable(
    'test_compose',
    'test_compose.c',
    include_directories: tests_include,
    dependencies: [jitfuse_dep, cc.find_library('m')],
  ),
  env: core_environment,
  suite: 'compose',
  timeout: 120,
)
