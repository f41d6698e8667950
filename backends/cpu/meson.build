cpu_sources = files(
  'attention/attention.c',
  'backend.c',
  'device/copy.c',
  'device/device.c',
  'device/host.c',
  'device/isa.c',
  'device/parallel.c',
  'expr/program.c',
  'graph/check.c',
  'graph/compact.c',
  'graph/graph.c',
  'graph/plan.c',
  'graph/schedule.c',
  'graph/sort.c',
  'graph/spans.c',
  'matmul/matmul.c',
  'message/map.c',
  'message/reduce.c',
  'message/softmax.c',
  'points/order.c',
  'points/place.c',
  'points/search.c',
  'sample/labels.c',
  'sample/sample.c',
  'sample/walks.c',
  'spgemm/spgemm.c',
  'triples/triples.c',
)

# Name: [bytes in a vector, flags]. The order and the names are those of device/variants.h.
cpu_isas = {'scalar': [0, []], 'baseline': [16, []]}
widest = get_option('cpu_isa')
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mf16c']
  avx512 = avx2 + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
  if widest == 'native'
    widest = 'baseline'
    foreach isa, mark : {'avx2': '__AVX2__', 'avx512': '__AVX512VL__'}
      widest = cc.get_define(mark, args: '-march=native') == '' ? widest : isa
    endforeach
  endif
  cpu_isas += widest == 'baseline' ? {} : {'avx2': [32, avx2]}
  cpu_isas += widest in ['baseline', 'avx2'] ? {} : {'avx512': [64, avx512]}
endif

cpu_names = []
cpu_variants = []
foreach isa, settings : cpu_isas
  cpu_names += isa == 'scalar' ? [] : isa
  # Where wider vectors are certain to be there, these serve only rows too short to fill them.
  is_narrow = isa == 'scalar' or (get_option('cpu_isa') == 'native' and widest in cpu_isas and isa != widest)
  # Products and general messages always take the widest vectors, so their other variants run only
  # when they are forced, and a low optimisation level will do.
  widest_only = files('matmul/matmul_tmpl.c', 'message/message_tmpl.c')
  by_width = files('attention/attention_tmpl.c', 'triples/triples_tmpl.c')
  by_width += files('message/products_tmpl.c', 'message/sddmm_tmpl.c', 'message/spmm_tmpl.c')
  levels = is_narrow ? {'1': widest_only, '3': by_width} : {'3': by_width + widest_only}
  foreach dtype : ['f32', 'f64', 'f16', 'bf16']
    foreach level, templates : levels
      # These have reals of their own, and others convert what they load.
      if dtype in ['f32', 'f64'] and level == (is_narrow ? '1' : '3')
        templates += files('expr/program_tmpl.c', 'points/farthest_tmpl.c', 'points/search_tmpl.c', 'spgemm/spgemm_tmpl.c')
        templates += files('triples/distances_tmpl.c')
      endif
      cpu_variants += static_library(
        f'@isa@_@dtype@_O@level@',
        templates,
        c_args: settings[1] + [
          '-ffp-contract=fast',
          '-fno-math-errno',
          '-fno-trapping-math',
          '-DTMPL_BYTES=@0@'.format(settings[0]),
          '-DTMPL_NARROW=@0@'.format(is_narrow.to_int()),
          f'-DTMPL_ISA=@isa@',
          f'-DTMPL_DTYPE=@dtype@',
          '-DTMPL_' + dtype.to_upper(),
        ],
        override_options: get_option('optimization') == '3' ? [f'optimization=@level@'] : [],
        include_directories: backend_include,
        gnu_symbol_visibility: 'hidden',
        pic: true,
      )
    endforeach
  endforeach
endforeach
cpu_targets = host_machine.cpu_family() == 'x86_64' ? ','.join(cpu_names) : 'neon'
cpu_flags = ['-DEW_CPU_WIDEST=@0@'.format(cpu_names.length()), f'-DEW_CPU_TARGETS="@cpu_targets@"']
