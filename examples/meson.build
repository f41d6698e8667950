example_spmm = executable('spmm', 'spmm.c', dependencies: edgewise_dep)
example_sage = executable('sage', 'sage.c', dependencies: edgewise_dep)
