gpu_sources = files(
  'attention/attention.cu',
  'backend.cu',
  'device/copy.cu',
  'device/events.cu',
  'device/runtime.cu',
  'expr/disk.cu',
  'expr/generate.cu',
  'expr/interpreter.cu',
  'expr/kernels.cu',
  'expr/program.cu',
  'graph/check.cu',
  'graph/graph.cu',
  'graph/panels.cu',
  'graph/plan.cu',
  'graph/small.cu',
  'graph/sort.cu',
  'matmul/matmul.cu',
  'matmul/matmul_fma.cu',
  'message/map.cu',
  'message/message.cu',
  'message/reduce.cu',
  'message/sddmm.cu',
  'message/softmax.cu',
  'message/spmm.cu',
  'message/strips.cu',
  'sample/sample.cu',
  'triples/triples.cu',
)

module_exports = files('exports.map')
module_link_args = ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map']
embed_engine = [find_program('python3'), files('expr/embed.py'), meson.project_source_root()]
