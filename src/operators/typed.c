/* Matmuls, the relational convolution and triples. A matmul without groups is a dense layer. The
 * triples are the request's raw index, and `terms` lists the four numbers of each. */
#include "operators/operators.h"

/* The last stands for scoring the triples as they are. */
static const char *const sides[] = {"tail", "head", "neither", NULL};

static void describe_product(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] =
        shaped(dtype_of(r->in[0]), 2, (int64_t[]){r->sizes[ROWS], length_at(r->in[1], -1)});
}

static ew_status matmul(const ew_request *r, ew_task *t)
{
    if (r->form == EW_FORM_NONE)
        return ew_linear(t->context,
                         &(ew_linear_args){sizeof(ew_linear_args), r->in[0], r->in[1], r->in[2],
                                           r->out[0], .allow_tf32 = r->allow_tf32});
    const ew_matmul_args args = {sizeof args, t->groups, r->in[0], r->in[1],
                                 r->in[2],    r->out[0], 0,        r->allow_tf32};
    return (t->groups.index ? ew_gather_matmul : ew_segment_matmul)(t->context, &args);
}

static void describe_weight(const ew_request *r, ew_tensor *outputs)
{
    const int64_t shape[] = {r->sizes[GROUPS], length_at(r->in[0], -1), length_at(r->in[1], -1)};
    const bool is_dense = r->form == EW_FORM_NONE;
    outputs[0] = shaped(dtype_of(r->in[0]), 3 - is_dense, shape + is_dense);
}

static ew_status weight_gradient(const ew_request *r, ew_task *t)
{
    const ew_grouped_matmul_backward_args dense = {sizeof dense,
                                                   1,
                                                   r->in[0],
                                                   .grad_out = r->in[1],
                                                   .grad_weight = r->out[0],
                                                   .allow_tf32 = r->allow_tf32};
    const ew_matmul_backward_args typed = {sizeof typed,
                                           t->groups,
                                           r->in[0],
                                           .grad_out = r->in[1],
                                           .grad_weight = r->out[0],
                                           .allow_tf32 = r->allow_tf32};
    return r->form == EW_FORM_NONE ? ew_grouped_matmul_backward(t->context, &dense)
                                   : ew_matmul_backward(t->context, &typed);
}

static void describe_convolution(const ew_request *r, ew_tensor *outputs)
{
    const ew_tensor *weight = r->in[1];
    const int64_t blocks = weight && weight->ndim == 4 ? weight->shape[1] : 1;
    const int64_t width = length_product(r, blocks, length_at(weight, -1));
    outputs[0] = shaped(dtype_of(r->in[0]), 2, (int64_t[]){r->sizes[DESTINATIONS], width});
}

static ew_status relational_conv(const ew_request *r, ew_task *t)
{
    const ew_relational_conv_args args = {sizeof args,  r->in[0],  r->in[1],
                                          r->in[2],     r->out[0], (ew_reduce)r->options[0].integer,
                                          r->allow_tf32};
    return ew_relational_conv(t->context, t->graph, &args);
}

static void describe_convolution_backward(const ew_request *r, ew_tensor *outputs)
{
    describe_gradients(r, r->options[1].integer, 3, outputs);
}

static ew_status relational_conv_backward(const ew_request *r, ew_task *t)
{
    const ew_relational_conv_backward_args args = {
        sizeof args,  r->in[0],  r->in[1],
        r->in[2],     r->in[3],  r->out[0],
        r->out[1],    r->out[2], (ew_reduce)r->options[0].integer,
        r->allow_tf32};
    return ew_relational_conv_backward(t->context, t->graph, &args);
}

enum { SIDE, TERMS, WANTED, LAST_INPUT = 2 * EW_MAX_PARTS };

/* The parts of the entity's table and then of the relation's, each side by side. */
typedef struct tables {
    ew_tensor parts[2][EW_MAX_PARTS];
    ew_table of[2];
} tables;

static void collect(const ew_tensor *const *given, tables *all)
{
    for (int64_t table = 0; table < 2; table++) {
        const ew_tensor *const *own = given + table * EW_MAX_PARTS;
        int64_t count = 0;
        for (; count < EW_MAX_PARTS && own[count]; count++)
            all->parts[table][count] = *own[count];
        all->of[table] = (ew_table){count ? all->parts[table] : NULL, count};
    }
}

static int32_t saturated(int64_t value)
{
    return value < INT32_MIN ? INT32_MIN : value > INT32_MAX ? INT32_MAX : (int32_t)value;
}

typedef struct scoring {
    tables tables;
    ew_score_term terms[EW_MAX_TERMS];
} scoring;

static ew_scorer scorer_of(const ew_request *r, scoring *room)
{
    const int64_t count = r->options[TERMS].integer / 4;
    for (int64_t i = 0; i < count && i < EW_MAX_TERMS; i++) {
        const int64_t *term = r->list + 4 * i;
        room->terms[i] = (ew_score_term){saturated(term[0]), saturated(term[1]), saturated(term[2]),
                                         saturated(term[3])};
    }
    collect(r->in, &room->tables);
    return (ew_scorer){room->tables.of[0], room->tables.of[1], room->terms, count};
}

static bool scores_all(const ew_request *r)
{
    return r->options[SIDE].integer <= EW_SIDE_HEAD;
}

static ew_side side_of(const ew_request *r)
{
    return scores_all(r) ? (ew_side)r->options[SIDE].integer : EW_SIDE_TAIL;
}

static void describe_scores(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] = shaped(dtype_of(r->in[0]), 1 + scores_all(r),
                        (int64_t[]){r->sizes[ROWS], length_at(r->in[0], 0)});
}

static ew_status triple_score(const ew_request *r, ew_task *t)
{
    scoring room;
    const ew_triple_score_args args = {sizeof args, scorer_of(r, &room), t->groups.index,
                                       r->out[0],   side_of(r),          r->allow_tf32};
    return (scores_all(r) ? ew_triple_score_all : ew_triple_score)(t->context, &args);
}

/* A table has the gradients of all its parts, or of none. */
static void describe_table_gradients(const ew_request *r, ew_tensor *outputs)
{
    const int64_t whole = (1 << EW_MAX_PARTS) - 1;
    const int64_t wanted = r->options[WANTED].integer;
    describe_gradients(r,
                       (wanted & whole ? whole : 0) |
                           (wanted >> EW_MAX_PARTS & whole ? whole << EW_MAX_PARTS : 0),
                       2 * EW_MAX_PARTS, outputs);
}

static ew_status triple_score_backward(const ew_request *r, ew_task *t)
{
    scoring room;
    tables gradients;
    collect(r->out, &gradients);
    const ew_triple_score_backward_args args = {
        sizeof args,           scorer_of(r, &room),   t->groups.index, r->in[LAST_INPUT],
        gradients.of[0].parts, gradients.of[1].parts, side_of(r),      r->allow_tf32};
    return (scores_all(r) ? ew_triple_score_all_backward : ew_triple_score_backward)(t->context,
                                                                                     &args);
}

static void describe_ranks(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] = outputs[1] = indices(r->sizes[ROWS]);
}

static ew_status triple_rank(const ew_request *r, ew_task *t)
{
    scoring room;
    const ew_triple_rank_args args = {sizeof args,       scorer_of(r, &room), t->groups.index,
                                      r->in[LAST_INPUT], r->out[0],           r->out[1],
                                      side_of(r),        r->allow_tf32};
    return ew_triple_rank(t->context, &args);
}

#define PARTS(table) \
    table "_0", table "_1", table "_2", table "_3", table "_4", table "_5", table "_6", table "_7"
#define TABLES PARTS("entity"), PARTS("relation")

const ew_operator typed_operators[] = {
    {"matmul", 1, EW_MULTIPLIES, describe_product, matmul, .inputs = {"x", "weight", "bias"}},
    {"weight_gradient", 1, EW_MULTIPLIES, describe_weight, weight_gradient,
     .inputs = {"x", "grad_out"}},
    {"relational_conv",
     1,
     EW_MULTIPLIES | EW_TYPED,
     describe_convolution,
     relational_conv,
     {"x", "weight", "edge_data"},
     {CHOICE("reduce", linear_reductions)}},
    {"relational_conv_backward",
     3,
     EW_MULTIPLIES | EW_TYPED,
     describe_convolution_backward,
     relational_conv_backward,
     {"x", "weight", "edge_data", "grad_out"},
     {CHOICE("reduce", linear_reductions), INTEGER("wanted")}},
    {"triple_score",
     1,
     EW_MULTIPLIES,
     describe_scores,
     triple_score,
     {TABLES},
     {CHOICE("side", sides), LIST("terms")}},
    {"triple_score_backward",
     2 * EW_MAX_PARTS,
     EW_MULTIPLIES,
     describe_table_gradients,
     triple_score_backward,
     {TABLES, "grad_out"},
     {CHOICE("side", sides), LIST("terms"), INTEGER("wanted")}},
    {"triple_rank",
     2,
     EW_MULTIPLIES,
     describe_ranks,
     triple_rank,
     {TABLES, "known"},
     {CHOICE("side", sides), LIST("terms")}},
    {0},
};
