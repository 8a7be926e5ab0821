#include "agent/runtime/suppose/supposition.h"

#include "agent/runtime/suppose/steps.h"

typedef struct {
    situation_supplier supplier;
    const supposed_plan *source;
    catalog *relations;
    situation *situations;
    size_t situations_done, steps_done;
    step_work work; /* has no step between steps */
} supposition;

static void begin_step(step_work *work, situation *within, const supposed_step *step)
{
    static step_stage *const first_stages[] = {[SUPPOSED_WRITE] = step_write,
                                               [SUPPOSED_VIEW] = step_view,
                                               [SUPPOSED_RHYTHM] = step_rhythm};
    *work = (step_work){.within = within,
                        .step = step,
                        .stage = first_stages[step->kind],
                        .memory = arena_new(),
                        .scratch = arena_new()};
}

static void end_step(step_work *work)
{
    query_destroy(&work->running);
    situation_scan_destroy(&work->scan);
    VECTOR_FREE(work->stored.edges);
    VECTOR_FREE(work->supposed.edges);
    arena_destroy(&work->memory);
    arena_destroy(&work->scratch);
    work->step = NULL;
}

static query_status advance_step(step_work *work, error *err)
{
    arena_reset(work->scratch);
    const query_status status = situation_fits(work->within, arena_bytes(work->memory), err)
                                    ? work->stage(work, err)
                                    : QUERY_FAILED;
    if (status == QUERY_FAILED)
        error_prepend(err, work->step->write ? "in the supposed write to %s" : "in the view %s",
                      work->step->target->name);
    return status;
}

static query_status prepare(query_supplier *base, int64_t *deadline_us, error *err)
{
    supposition *self = (supposition *)base;
    if (self->situations_done == self->source->situations.count)
        return QUERY_DONE;
    const situation_plan *planned = &self->source->situations.items[self->situations_done];
    if (!self->work.step)
        begin_step(&self->work, &self->situations[self->situations_done],
                   &planned->steps.items[self->steps_done]);
    const query_status status = advance_step(&self->work, err);
    if (status == QUERY_WAITING)
        *deadline_us = self->work.deadline_us;
    if (status != QUERY_DONE)
        return status;
    end_step(&self->work);
    if (++self->steps_done == planned->steps.count) {
        self->steps_done = 0;
        self->situations_done++;
    }
    return QUERY_READY;
}

static void destroy(query_supplier *base)
{
    supposition *self = (supposition *)base;
    situation_supplier_release(&self->supplier);
    if (self->work.step)
        end_step(&self->work);
    for (size_t at = 0; at < self->source->situations.count; at++)
        situation_release(&self->situations[at]);
    catalog_destroy(&self->relations);
    free(self->situations);
    free(self);
}

query *supposed_query_new(partition *home, const peers *cluster, const supposed_plan *source,
                          error *err)
{
    supposition *self = NEW(supposition);
    self->source = source;
    self->relations = catalog_copy(home->catalog);
    self->situations = memory_zeroed(sizeof *self->situations * source->situations.count);
    for (size_t at = 0; at < source->situations.count; at++)
        self->situations[at] = (situation){.home = home,
                                           .cluster = cluster,
                                           .relations = self->relations,
                                           .time_us = source->situations.items[at].time_us};
    situation_supplier_init(&self->supplier, source->query, source->now_us);
    self->supplier.base.prepare = prepare;
    self->supplier.base.destroy = destroy;
    for (size_t at = 0; at < source->query->inputs.count; at++)
        if (source->situation_of[at] != NO_SITUATION)
            self->supplier.situations[at] = &self->situations[source->situation_of[at]];
    return query_new_supplied(home, cluster, source->query, &self->supplier.base, err);
}
