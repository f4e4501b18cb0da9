# jitfuse as a guest in another program. Given an argument, test_allocation and test_endurance run
# their long forms.
sanitized = get_option('b_sanitize').contains('address')
host_args = ['-DSANITIZED=@0@'.format(sanitized.to_int())]
host_deps = [dependency('threads'), cc.find_library('m')]

# With no caches and one arena, libc holds nothing of its own accord, and so leaks can be counted.
host_environment = core_environment + {
  'JITFUSE_CC': test_compiler,
  'GLIBC_TUNABLES': 'glibc.pthread.stack_cache_size=0:glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1',
}

host_link_args = {'allocation': ['-Wl,--wrap=mmap64,--wrap=munmap']}
foreach name, library : {
  'allocation': jitfuse_static_dep,
  'callbacks': jitfuse_dep,
  'endurance': jitfuse_dep,
  'threads': jitfuse_dep,
}
  program = executable(
    'test_' + name,
    'test_@0@.c'.format(name),
    'scenario.c',
    c_args: host_args,
    include_directories: tests_include,
    link_args: host_link_args.get(name, []),
    dependencies: [library, host_deps],
  )
  test('host-' + name, program, env: host_environment, suite: 'host', timeout: 300)
endforeach

test_unload = executable(
  'test_unload',
  'test_unload.c',
  c_args: host_args,
  include_directories: [tests_include, public_include],
  dependencies: [dependency('dl'), dependency('threads')],
)
foreach name, library : {'shared': jitfuse_dep, 'static': jitfuse_static_dep}
  plugin = shared_module('plugin_' + name, 'scenario.c', dependencies: [library, host_deps])
  test('host-unload-' + name, test_unload, args: plugin, env: host_environment, suite: 'host', timeout: 300)
endforeach

# These objects take the place of the library's own, and are built with the fuzzers.
if get_option('fuzz')
  instruments = ['-fsanitize=fuzzer-no-link,address,undefined', '-fno-sanitize-recover=all']
  core_for_fuzzers = declare_dependency(
    link_whole: static_library(
      'core_for_fuzzers',
      core_sources,
      c_args: instruments + ['-O1', '-g1', '-ffp-contract=off'],
      dependencies: core_internal_dep,
    ),
    compile_args: instruments + ['-O1', '-g1'],
    link_args: instruments + ['-fsanitize=fuzzer'],
    dependencies: core_internal_dep,
  )
  executable('fuzz_api', 'fuzz_api.c', dependencies: core_for_fuzzers)

  # Only the primitives are left as they are: they are slow to compile, and hold no state.
  executable(
    'race_threads',
    'test_threads.c', 'scenario.c', core_sources, backend_sources, store_sources, jfpp_sources,
    c_args: backend_args + ['-fsanitize=thread', '-O0', '-g1'],
    link_args: '-fsanitize=thread',
    include_directories: tests_include,
    dependencies: core_internal_dep,
  )
else
  # So that it is compiled and linted all the same.
  static_library('fuzz_api', 'fuzz_api.c', dependencies: core_internal_dep)
endif
