/* Edgewise: sparse kernels for graph neural networks. This header includes the whole API. */
#ifndef EDGEWISE_EDGEWISE_H
#define EDGEWISE_EDGEWISE_H

#include <edgewise/attention.h>
#include <edgewise/base.h>
#include <edgewise/buffer.h>
#include <edgewise/context.h>
#include <edgewise/device.h>
#include <edgewise/expr.h>
#include <edgewise/graph.h>
#include <edgewise/graph_tools.h>
#include <edgewise/index.h>
#include <edgewise/io.h>
#include <edgewise/log.h>
#include <edgewise/matmul.h>
#include <edgewise/memory.h>
#include <edgewise/neighbors.h>
#include <edgewise/relational.h>
#include <edgewise/sample.h>
#include <edgewise/scatter.h>
#include <edgewise/sddmm.h>
#include <edgewise/softmax.h>
#include <edgewise/spgemm.h>
#include <edgewise/spmm.h>
#include <edgewise/tensor.h>
#include <edgewise/triples.h>

#endif
