/* Cuts the rows that are too long for one thread. The cuts depend on the graph alone, so that sums
 * come out the same at any thread count. */
#include "cpu/cpu.h"
#include "cpu/tuning.h"

#include <string.h>

/* A row of d > piece_edges edges has fewer than 2 d / piece_edges pieces. */
static int64_t room_of(const ew_layout *layout)
{
    return (int64_t)sizeof(cpu_plan) +
           2 * layout->num_edges / layout->piece_edges * (int64_t)sizeof(cpu_piece);
}

int64_t cpu_plan_bytes(ew_exec *exec, ew_layout *layout)
{
    int32_t piece = SHORTEST_PIECE;
    while (2 * layout->num_edges / piece > MOST_PIECES && piece < 1 << 30)
        piece *= 2;
    layout->piece_edges = exec->tuning.piece_edges ? exec->tuning.piece_edges : piece;
    return room_of(layout);
}

ew_status cpu_make_plan(ew_exec *exec, const ew_layout *layout)
{
    (void)exec;
    cpu_plan *plan = layout->plan;
    const int64_t piece = layout->piece_edges;
    memset(plan, 0, (size_t)room_of(layout));
    /* Steps of one piece land in every long row. */
    for (int64_t position = 0; position < layout->offsets[layout->num_rows];) {
        const int64_t row = row_at(layout, position);
        const int64_t begin = layout->offsets[row];
        const int64_t end = layout->offsets[row + 1];
        if (end - begin <= piece) {
            position += piece;
            continue;
        }
        for (position = begin; position < end; position = min64(position + piece, end))
            plan->pieces[plan->count++] =
                (cpu_piece){row, {position, min64(position + piece, end)}};
    }
    return EW_OK;
}
