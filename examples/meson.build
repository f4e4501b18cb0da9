example_sources = files('idx.c', 'progress.c')
example_deps = [jitfuse_dep, dependency('zlib'), cc.find_library('m')]

fashion_mnist = executable(
  'fashion_mnist', 'fashion_mnist.c', example_sources, dependencies: example_deps,
)
executable('convnet', 'convnet.c', example_sources, dependencies: example_deps)
