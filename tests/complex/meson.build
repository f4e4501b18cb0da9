test(
  'complex',
  executable(
    'test_complex',
    'test_complex.c',
    include_directories: tests_include,
    dependencies: [jitfuse_dep, cc.find_library('m')],
  ),
  env: core_environment,
  suite: 'complex',
  timeout: 120,
)
