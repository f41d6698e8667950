core_sources = files(
  'graph/export.c',
  'graph/graph.c',
  'graph/import.c',
  'graph/index.c',
  'graph/listing.c',
  'graph/pairs.c',
  'graph/sample.c',
  'graph/schedule.c',
  'graph/tools.c',
  'graph/types.c',
  'io/column_names.c',
  'io/edge_columns.c',
  'io/edge_list.c',
  'io/edges.c',
  'io/fields.c',
  'io/input.c',
  'io/lines.c',
  'io/matrix_market.c',
  'io/npy_read.c',
  'io/npy_write.c',
  'io/number.c',
  'io/output.c',
  'ops/attention.c',
  'ops/copy.c',
  'ops/matmul.c',
  'ops/message.c',
  'ops/normalize.c',
  'ops/rank.c',
  'ops/relational.c',
  'ops/sample.c',
  'ops/scatter.c',
  'ops/scorer.c',
  'ops/sddmm.c',
  'ops/softmax.c',
  'ops/spmm.c',
  'ops/triples.c',
  'ops/values.c',
  'runtime/call.c',
  'runtime/capture.c',
  'runtime/check.c',
  'runtime/context.c',
  'runtime/error.c',
  'runtime/holding.c',
  'runtime/late.c',
  'runtime/lock.c',
  'runtime/log.c',
  'runtime/memory.c',
  'runtime/module.c',
  'runtime/operand.c',
  'runtime/registry.c',
  'runtime/rows.c',
  'runtime/tensor.c',
  'runtime/timeline.c',
  'runtime/transfer.c',
)

library_dependencies = [dependency('dl'), libm, openmp, threads, zlib]

# An archive of its own, so that tests can link it with an allocator that fails on demand.
core = static_library(
  'core',
  core_sources,
  cpu_sources,
  c_args: cpu_flags + [
    '-DEW_VERSION_STRING="@0@"'.format(meson.project_version()),
    '-DEW_HAVE_ZLIB=@0@'.format(zlib.found().to_int()),
  ],
  include_directories: backend_include,
  dependencies: library_dependencies,
  link_whole: cpu_variants,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

# Never unloaded, because OpenMP's threads and the fork handlers outlive any dlclose.
libedgewise = shared_library(
  'edgewise',
  link_whole: core,
  dependencies: library_dependencies,
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map', '-Wl,-z,nodelete'],
  link_depends: 'exports.map',
  version: meson.project_version(),
  install: true,
)

edgewise_command = executable(
  'edgewise',
  'cli/graph.c',
  'cli/info.c',
  'cli/main.c',
  'cli/selftest.c',
  'cli/selftest_trials.c',
  'cli/spmm.c',
  'cli/support.c',
  include_directories: public_include,
  link_with: libedgewise,
  dependencies: libm,
  install: true,
  install_rpath: '$ORIGIN' / fs.relative_to(
    get_option('prefix') / get_option('libdir'),
    get_option('prefix') / get_option('bindir'),
  ),
)

# The library finds its modules beside itself, in the build tree too.
if gpu_modules.length() > 0
  module_links = custom_target(
    module_folder,
    output: 'modules.stamp',
    input: gpu_modules,
    command: [
      'sh',
      '-c',
      'folder=$1 stamp=$2 && shift 2 && mkdir -p "$folder" && rm -f "$folder"/*.so && ln -sfr "$@" "$folder" && touch "$stamp"',
      'link-modules',
      '@OUTDIR@' / module_folder,
      '@OUTPUT@',
      '@INPUT@',
    ],
    build_by_default: true,
  )
else
  module_links = []
endif
