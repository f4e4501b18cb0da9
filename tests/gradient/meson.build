foreach name : ['gradient', 'rules']
  test(
    name,
    executable(
      'test_' + name,
      'test_@0@.c'.format(name),
      include_directories: tests_include,
      dependencies: [jitfuse_dep, cc.find_library('m')],
    ),
    env: core_environment,
    suite: 'gradient',
    timeout: 120,
  )
endforeach

# It reaches inside, to make allocations fail.
test(
  'gradient-failures',
  executable(
    'test_failures',
    'test_failures.c',
    include_directories: tests_include,
    link_args: ['-Wl,--wrap=malloc,--wrap=calloc'],
    dependencies: [core_internal_dep, dependency('threads'), cc.find_library('m')],
  ),
  env: core_environment,
  suite: 'gradient',
  timeout: 120,
)
