# A shared library, so that frameworks.py gets the same graphs.
suite_library = shared_library(
  'edgewise-suite',
  'measure.c',
  'standin.c',
  'workload.c',
  dependencies: [edgewise_dep, libm, openmp],
)

bench_sources = files('attention.c', 'graph.c', 'main.c', 'matmul.c', 'scatter.c', 'sddmm.c', 'spmm.c', 'tools.c')
peers = []

has_peer = {}
foreach name : ['cusparse', 'cublas']
  library = dependency('', required: false)
  if is_variable('cuda_library_dirs')
    library = cc.find_library(name, dirs: cuda_library_dirs, required: false)
  endif
  has_peer += {name: library.found()}
  if library.found()
    bench_sources += files(f'peer_@name@.c')
    peers += declare_dependency(dependencies: library, compile_args: ['-isystem', cuda_library_dirs[0] / '../include'])
  endif
endforeach

# With GNU threading, MKL shares the OpenMP runtime and its threads with Edgewise.
mkl_path = get_option('mkl_path')
if mkl_path != ''
  bench_sources += files('peer_mkl.c')
  peers += declare_dependency(
    compile_args: ['-isystem', mkl_path / 'include'],
    link_args: [
      '-L' + mkl_path / 'lib',
      '-Wl,-rpath,' + mkl_path / 'lib',
      '-Wl,--no-as-needed,--start-group,-lmkl_intel_lp64,-lmkl_gnu_thread,-lmkl_core,--end-group,--as-needed',
    ],
  )
endif

executable(
  'edgewise-bench',
  bench_sources,
  c_args: [
    '-DBENCH_CUBLAS=@0@'.format(has_peer['cublas'].to_int()),
    '-DBENCH_CUSPARSE=@0@'.format(has_peer['cusparse'].to_int()),
    '-DBENCH_MKL=@0@'.format((mkl_path != '').to_int()),
  ],
  link_with: suite_library,
  dependencies: [edgewise_dep, libm, openmp, peers],
)
executable(
  'edgewise-bench-contract',
  'contract.c',
  'measure.c',
  include_directories: [backend_include, include_directories('../src')],
  link_with: core,
  dependencies: library_dependencies,
)
summary({'cuBLAS': has_peer['cublas'], 'cuSPARSE': has_peer['cusparse'], 'MKL': mkl_path != ''}, bool_yn: true, section: 'Benchmark peers')
