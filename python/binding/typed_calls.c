/* As calls.c, for matmuls, typed graphs and triples. Those that multiply have TF32 as option 0. */
#include "binding.h"

static ew_status with_types(request *r)
{
    return ew_graph_with_types(r->context, r->graph, r->in[0], r->options[0], &r->made_graph);
}

static ew_status edge_types(request *r)
{
    return ew_graph_edge_types(r->context, r->graph, r->out[0]);
}

static bool is_dense(const request *r)
{
    return !r->groups.index && !r->groups.offsets && !r->groups.checked;
}

static ew_status matmul(request *r)
{
    const int32_t tf32 = r->options[0] != 0;
    if (is_dense(r))
        return ew_linear(r->context, &(ew_linear_args){sizeof(ew_linear_args), r->in[0], r->in[1],
                                                       r->in[2], r->out[0], .allow_tf32 = tf32});
    const ew_matmul_args args = {sizeof args, r->groups, r->in[0], r->in[1],
                                 r->in[2],    r->out[0], 0,        tf32};
    return (r->groups.index ? ew_gather_matmul : ew_segment_matmul)(r->context, &args);
}

static ew_status weight_gradient(request *r)
{
    const ew_grouped_matmul_backward_args dense = {sizeof dense,
                                                   1,
                                                   r->in[0],
                                                   .grad_out = r->in[1],
                                                   .grad_weight = r->out[0],
                                                   .allow_tf32 = r->options[0] != 0};
    const ew_matmul_backward_args typed = {sizeof typed,
                                           r->groups,
                                           r->in[0],
                                           .grad_out = r->in[1],
                                           .grad_weight = r->out[0],
                                           .allow_tf32 = dense.allow_tf32};
    return is_dense(r) ? ew_grouped_matmul_backward(r->context, &dense)
                       : ew_matmul_backward(r->context, &typed);
}

static ew_status relational_conv(request *r)
{
    const ew_relational_conv_args args = {sizeof args,       r->in[0],  r->in[1],
                                          r->in[2],          r->out[0], (ew_reduce)r->options[1],
                                          r->options[0] != 0};
    return ew_relational_conv(r->context, r->graph, &args);
}

static ew_status relational_conv_backward(request *r)
{
    const ew_relational_conv_backward_args args = {
        sizeof args,       r->in[0],  r->in[1],
        r->in[2],          r->in[3],  r->out[0],
        r->out[1],         r->out[2], (ew_reduce)r->options[1],
        r->options[0] != 0};
    return ew_relational_conv_backward(r->context, r->graph, &args);
}

enum { SIDE = 1, TERM_COUNT = 4, TERMS };

/* The arrays of a call lie side by side, as the parts of a table have to. */
static ew_table table_from(const ew_tensor *const *parts)
{
    ew_table table = {parts[0], 0};
    while (table.count < EW_MAX_PARTS && parts[table.count])
        table.count++;
    return table;
}

static int32_t saturated(int64_t value)
{
    return value < INT32_MIN ? INT32_MIN : value > INT32_MAX ? INT32_MAX : (int32_t)value;
}

static ew_scorer scorer_of(const request *r, ew_score_term *terms)
{
    for (int64_t i = 0; i < r->options[TERM_COUNT] && i < EW_MAX_TERMS; i++) {
        const int64_t *term = r->options + TERMS + 4 * i;
        terms[i] = (ew_score_term){saturated(term[0]), saturated(term[1]), saturated(term[2]),
                                   saturated(term[3])};
    }
    return (ew_scorer){table_from(r->in), table_from(r->in + EW_MAX_PARTS), terms,
                       r->options[TERM_COUNT]};
}

static ew_status triple_score(request *r)
{
    ew_score_term terms[EW_MAX_TERMS];
    const bool all = r->options[SIDE] <= EW_SIDE_HEAD;
    const ew_triple_score_args args = {sizeof args,
                                       scorer_of(r, terms),
                                       r->groups.index,
                                       r->out[0],
                                       all ? (ew_side)r->options[SIDE] : EW_SIDE_TAIL,
                                       r->options[0] != 0};
    return (all ? ew_triple_score_all : ew_triple_score)(r->context, &args);
}

static ew_status triple_score_backward(request *r)
{
    ew_score_term terms[EW_MAX_TERMS];
    const bool all = r->options[SIDE] <= EW_SIDE_HEAD;
    const ew_triple_score_backward_args args = {sizeof args,
                                                scorer_of(r, terms),
                                                r->groups.index,
                                                r->in[MOST_ARRAYS - 1],
                                                r->out[0],
                                                r->out[EW_MAX_PARTS],
                                                all ? (ew_side)r->options[SIDE] : EW_SIDE_TAIL,
                                                r->options[0] != 0};
    return (all ? ew_triple_score_all_backward : ew_triple_score_backward)(r->context, &args);
}

static ew_status triple_rank(request *r)
{
    ew_score_term terms[EW_MAX_TERMS];
    const ew_triple_rank_args args = {
        sizeof args, scorer_of(r, terms), r->groups.index,           r->in[MOST_ARRAYS - 1],
        r->out[0],   r->out[1],           (ew_side)r->options[SIDE], r->options[0] != 0};
    return ew_triple_rank(r->context, &args);
}

const named_call typed_calls[] = {NAMED(with_types),      NAMED(edge_types),
                                  NAMED(matmul),          NAMED(weight_gradient),
                                  NAMED(relational_conv), NAMED(relational_conv_backward),
                                  NAMED(triple_score),    NAMED(triple_score_backward),
                                  NAMED(triple_rank),     {NULL, NULL}};

PyObject *preset_terms(PyObject *Py_UNUSED(module), PyObject *name)
{
    ew_scorer scorer = EW_SCORER_INIT;
    const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
    if (!text)
        return NULL;
    const ew_status status = ew_scorer_preset(&scorer, text);
    PyObject *list = status == EW_OK ? PyList_New(scorer.num_terms) : raise_status(status);
    for (Py_ssize_t i = 0; list && i < scorer.num_terms; i++) {
        const ew_score_term t = scorer.terms[i];
        PyObject *term = Py_BuildValue("iiii", t.head, t.relation, t.tail, t.sign);
        if (!term || PyList_SetItem(list, i, term) != 0)
            Py_CLEAR(list);
    }
    return list;
}
