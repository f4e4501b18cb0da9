fashion_mnist = executable(
  'fashion_mnist',
  'fashion_mnist.c',
  'idx.c',
  dependencies: [jitfuse_dep, dependency('zlib')],
)
