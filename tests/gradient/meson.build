test(
  'gradient',
  executable(
    'test_gradient',
    'test_gradient.c',
    include_directories: tests_include,
    dependencies: [jitfuse_dep, cc.find_library('m')],
  ),
  env: core_environment,
  suite: 'gradient',
  timeout: 120,
)
