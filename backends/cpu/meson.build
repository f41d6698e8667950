cpu_sources = files(
  'attention.c',
  'backend.c',
  'check.c',
  'compact.c',
  'copy.c',
  'device.c',
  'graph.c',
  'host.c',
  'isa.c',
  'map.c',
  'matmul.c',
  'parallel.c',
  'plan.c',
  'reduce.c',
  'sample.c',
  'schedule.c',
  'softmax.c',
  'sort.c',
  'spans.c',
  'triples.c',
)
cpu_templates = files(
  'attention_tmpl.c',
  'matmul_tmpl.c',
  'message_tmpl.c',
  'sddmm_tmpl.c',
  'spmm_tmpl.c',
  'triples_tmpl.c',
)

# Name: [bytes in a vector, flags]. The order and the names are those of variants.h.
cpu_isas = {'scalar': [0, []], 'baseline': [16, []]}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mf16c']
  cpu_isas += {
    'avx2': [32, avx2],
    'avx512': [64, avx2 + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']],
  }
  cpu_targets = 'baseline,avx2,avx512'
else
  cpu_targets = 'neon'
endif

cpu_variants = []
foreach isa, settings : cpu_isas
  foreach dtype : ['f32', 'f64', 'f16', 'bf16']
    cpu_variants += static_library(
      f'cpu_@isa@_@dtype@',
      cpu_templates,
      c_args: settings[1] + [
        '-ffp-contract=fast',
        '-fno-math-errno',
        '-fno-trapping-math',
        '-DTMPL_BYTES=@0@'.format(settings[0]),
        f'-DTMPL_ISA=@isa@',
        f'-DTMPL_DTYPE=@dtype@',
        '-DTMPL_' + dtype.to_upper(),
      ],
      include_directories: backend_include,
      gnu_symbol_visibility: 'hidden',
      pic: true,
    )
  endforeach
endforeach
