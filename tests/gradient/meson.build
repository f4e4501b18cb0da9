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
