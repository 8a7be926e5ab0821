/* What a routine reads and writes, which must all be on one agent, or sharded alike. */
#include "base/sharding.h"
#include "sql/procedure/compiler.h"
#include "sql/procedure/confine.h"

static const char *describe_shards(const compiler *self, const relation *subject)
{
    const sharding *split = &subject->sharding;
    return relation_is_window(subject) ? "is a window, which has no shards"
           : split->count == 0
               ? "has no shards"
               : arena_printf(self->memory, "has %u shards%s%s", split->count,
                              split->agent ? " on " : "", split->agent ? split->agent : "");
}

static bool refuse_unlike(compiler *self, const relation *first, const relation *second,
                          int position)
{
    return compiler_fail(self, position, SQLSTATE_UNSUPPORTED,
                         "a transaction stays in one shard, so all that it uses must be sharded "
                         "alike, but \"%s\" %s and \"%s\" %s; shard them alike, or insert into a "
                         "stream and let a trigger on that stream do the rest",
                         first->name, describe_shards(self, first), second->name,
                         describe_shards(self, second));
}

static bool settle_agent(compiler *self, const relation *subject, int position)
{
    routine *made = self->made;
    if (!subject->partition)
        return compiler_fail(self, position, SQLSTATE_UNSUPPORTED,
                             "a procedure cannot read the system table \"%s\", which is made "
                             "afresh for each query",
                             subject->name);
    if (!made->partition)
        made->partition = subject->partition;
    if (strcmp(made->partition, subject->partition) == 0)
        return true;
    if (relation_is_shard(subject) || routine_shard(made))
        return refuse_unlike(self, made->uses.items[0].subject, subject, position);
    return compiler_fail(self, position, SQLSTATE_UNSUPPORTED,
                         "a transaction stays on one agent, but \"%s\" is on %s and \"%s\" is on "
                         "%s; create both WITH (agent = '%s'), or insert into a stream here and "
                         "let a trigger on that stream do the rest there",
                         made->uses.items[0].subject->name, made->partition, subject->name,
                         subject->partition, made->partition);
}

static bool add_use(compiler *self, relation_use use, int position)
{
    VECTOR_EACH (known, self->made->uses) {
        if (known->subject->id == use.subject->id) {
            known->is_written |= use.is_written;
            known->is_own |= use.is_own;
            return true;
        }
    }
    if (!settle_agent(self, use.subject, position))
        return false;
    ARENA_PUSH(self->memory, self->made->uses, use);
    return true;
}

bool use_relation(compiler *self, const relation *subject, bool is_written, int position)
{
    if (subject->timeline_of)
        subject = catalog_find_id(self->made->relations, subject->timeline_of);
    subject = confine_relation(self->made->relations, subject, self->made->shard);
    return add_use(self, (relation_use){subject, is_written, true}, position);
}

static bool use_batch(compiler *self, const relation *stream, int position)
{
    const relation *known = self->made->batch_of;
    self->made->batch_of = stream;
    if (!known || known->id == stream->id)
        return true;
    return compiler_fail(self, position, SQLSTATE_UNSUPPORTED,
                         "in a procedure a stream stands for the batch that fired its trigger, so "
                         "it cannot read both \"%s\" and \"%s\"; read one with retained(), or keep "
                         "it in a CTable",
                         known->name, stream->name);
}

bool use_plan(compiler *self, const plan *rows, int position)
{
    VECTOR_EACH (input, rows->inputs) {
        const relation *subject = input->relation;
        if (!(input->is_batch ? use_batch(self, subject, position)
                              : use_relation(self, subject, false, position)))
            return false;
        self->made->needs_snapshot |=
            subject->timeline_of || (input->mode == INPUT_RETAINED && !input->is_batch);
    }
    return true;
}

routine *use_routine(compiler *self, const relation *definition, int position)
{
    routine *made = self->made, *other = library_plan(self->routines, definition, self->err);
    if (!other) {
        if (!error_is(self->err, SQLSTATE_BAD_ROUTINE) && !error_is(self->err, SQLSTATE_LIMIT))
            error_prepend(self->err, "in %s %s", relation_kind_name(definition->kind),
                          definition->name);
        self->err->position = position;
        return NULL;
    }
    VECTOR_EACH (use, other->uses)
        if (!add_use(self, (relation_use){use->subject, use->is_written, false}, position))
            return NULL;
    made->needs_snapshot |= other->needs_snapshot;
    made->time_limit_us = MAX(made->time_limit_us, other->time_limit_us);
    made->depth = MAX(made->depth, other->depth + 1);
    return !other->batch_of || use_batch(self, other->batch_of, position) ? other : NULL;
}
