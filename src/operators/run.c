/* Finding an operator, and taking a request to it. */
#include "operators/operators.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

const char *const linear_reductions[] = {"sum", "mean", NULL};
const char *const edge_reductions[] = {"sum", "mean", "max", "min", NULL};
const char *const group_reductions[] = {"sum", "mean", "max", "min", "logsumexp", NULL};

const ew_operator *ew_operator_at(int32_t number)
{
    static const ew_operator *const tables[] = {
        message_operators, graph_operators,  typed_operators,     attention_operators,
        sample_operators,  making_operators, expression_operators};
    for (size_t table = 0; table < sizeof tables / sizeof *tables; table++)
        for (const ew_operator *op = tables[table]; op->name; op++)
            if (number-- == 0)
                return op;
    return NULL;
}

const ew_operator *ew_operator_find(const char *name)
{
    const ew_operator *op = ew_operator_at(0);
    for (int32_t next = 1; op && strcmp(op->name, name) != 0; next++)
        op = ew_operator_at(next);
    return op;
}

ew_status ew_option_choose(const ew_option *option, const char *choice, ew_value *value)
{
    for (value->integer = 0; option->choices[value->integer]; value->integer++)
        if (strcmp(option->choices[value->integer], choice) == 0)
            return EW_OK;
    char all[128] = "";
    for (const char *const *known = option->choices; *known; known++)
        snprintf(all + strlen(all), sizeof all - strlen(all), "%s%s", *all ? ", " : "", *known);
    return FAIL(EW_ERROR_ARGUMENT, "%s is '%.100s', but must be one of %s", option->name, choice,
                all);
}

/* A saved program may hold any numbers. */
ew_status check_request(const ew_operator *op, const ew_request *r)
{
    const bool is_graph = r->form == EW_FORM_GRAPH || r->form == EW_FORM_TRANSPOSED;
    if ((unsigned)r->form > EW_FORM_OFFSETS || r->size_count < (is_graph ? 3 : 1) ||
        r->size_count > 4)
        return FAIL(EW_ERROR_ARGUMENT, "%s: there is no form %d with %d sizes", op->name,
                    (int)r->form, r->size_count);
    for (int32_t i = 0; i < r->size_count && !r->symbols; i++)
        if (r->sizes[i] < 0)
            return FAIL(EW_ERROR_ARGUMENT, "%s: a size is %" PRId64, op->name, r->sizes[i]);
    return EW_OK;
}

ew_status ew_operator_describe(const ew_operator *op, const ew_request *request, ew_tensor *outputs)
{
    TRY(check_request(op, request));
    for (int32_t i = 0; i < op->num_outputs; i++)
        outputs[i].dtype = 0; // NOLINT(*EnumCastOutOfRange): no dtype
    if (op->describe)
        op->describe(request, outputs);
    return EW_OK;
}

ew_graph_sizes stored_sizes(const ew_request *r)
{
    const bool swaps = r->form == EW_FORM_TRANSPOSED;
    if (r->form >= EW_FORM_CHECKED)
        return index_sizes(r->sizes[ROWS], r->sizes[GROUPS]);
    return (ew_graph_sizes){r->sizes[swaps], r->sizes[!swaps], r->sizes[EDGES],
                            r->size_count > TYPES ? r->sizes[TYPES] : -1};
}

/* `*viewed` is for the caller to free. */
static ew_status find_subject(const ew_operator *op, const ew_request *r, ew_task *task,
                              ew_graph **viewed)
{
    task->groups.ignore_index = r->ignore_index;
    if (r->form == EW_FORM_INDEX)
        task->groups.index = r->array;
    if (r->form == EW_FORM_OFFSETS)
        task->groups.offsets = r->array;
    if (r->form == EW_FORM_NONE || r->form > EW_FORM_CHECKED || (op->flags & EW_DISTRUSTS))
        return EW_OK;
    const bool transposed = r->form == EW_FORM_TRANSPOSED;
    if (r->subject) {
        task->graph = r->subject->graphs[transposed];
    } else {
        const ew_graph_sizes sizes = stored_sizes(r);
        TRY(error_prefix(flat_view(task->context, &sizes, r->array, op->flags & EW_TYPED, viewed),
                         op->name));
        (*viewed)->transposed = transposed;
        task->graph = *viewed;
    }
    if (graph_is_index(task->graph) != (r->form == EW_FORM_CHECKED))
        return FAIL(EW_ERROR_ARGUMENT, "%s: a graph and an index are mixed up", op->name);
    if (r->form == EW_FORM_CHECKED) {
        task->groups.checked = (const ew_index *)task->graph;
        task->graph = NULL;
    }
    return EW_OK;
}

static ew_status deliver(ew_task *task, ew_status status, ew_subject **made)
{
    if (status == EW_OK && made && task->made_sample)
        return subject_of_sample(task->made_sample, made);
    if (status == EW_OK && made && task->made)
        return ew_subject_create(task->made, made);
    if (status == EW_OK && task->buffer)
        status = ew_graph_store(task->context, task->made, task->buffer);
    ew_graph_free(task->made);
    ew_sample_free(task->made_sample);
    return status;
}

ew_status ew_operator_run(ew_context *context, const ew_operator *op, const ew_request *request,
                          ew_subject **made)
{
    ew_task task = {.context = context};
    ew_graph *viewed = NULL;
    if (made)
        *made = NULL;
    else if (op->flags & EW_MAKES)
        task.buffer = request->out[op->num_outputs - 1];
    TRY(check_request(op, request));
    ew_status status = find_subject(op, request, &task, &viewed);
    status = deliver(&task, status == EW_OK ? op->run(request, &task) : status, made);
    ew_graph_free(viewed);
    return status;
}
