# Options that let the ranks run anywhere: as root, on few cores, and with no network.
mpi_launchers = {
  'ompi-c': [
    'mpirun.openmpi', '--allow-run-as-root', '--oversubscribe', '--mca', 'pml', 'ob1',
    '--mca', 'btl', 'self,vader', '--mca', 'oob_tcp_if_include', 'lo',
  ],
  'mpich': ['mpirun.mpich', '-hosts', '127.0.0.1', '-genv', 'UCX_TLS', 'self,sm'],
}

# Neither MPI frees all that it takes.
cluster_environment = core_environment + {'ASAN_OPTIONS': 'detect_leaks=0'}

test_collectives = executable(
  'test_collectives',
  'test_collectives.c',
  include_directories: tests_include,
  dependencies: [jitfuse_dep, dependency('threads')],
)
test('one rank', test_collectives, args: '1', env: core_environment, suite: 'cluster')

# jitfuse builds without MPI, but these tests then fail.
foreach package, launcher : mpi_launchers
  mpi_dep = dependency(package, method: 'pkg-config', required: false, include_type: 'system')
  programs = {'collectives': test_collectives}
  if mpi_dep.found()
    programs += {
      'host': executable(
        'test_host_' + package,
        'test_host.c',
        include_directories: tests_include,
        dependencies: [core_internal_dep, mpi_dep],
      ),
    }
  else
    test('headers of ' + package, find_program('false'), suite: 'cluster')
  endif
  foreach name, program : programs
    test(
      '@0@ on @1@'.format(name, package),
      find_program('env'),
      args: [launcher, '-n', '3', program, '3'],
      env: cluster_environment,
      suite: 'cluster',
      timeout: 120,
    )
  endforeach
endforeach
