gpu_sources = files(
  'attention.cu',
  'backend.cu',
  'check.cu',
  'copy.cu',
  'events.cu',
  'graph.cu',
  'map.cu',
  'matmul.cu',
  'matmul_fma.cu',
  'message.cu',
  'panels.cu',
  'plan.cu',
  'reduce.cu',
  'runtime.cu',
  'sample.cu',
  'sddmm.cu',
  'softmax.cu',
  'sort.cu',
  'spmm.cu',
  'strips.cu',
  'triples.cu',
)

module_exports = files('exports.map')
module_link_args = ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map']
