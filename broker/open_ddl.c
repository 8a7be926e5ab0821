#include "broker/open_ddl.h"

#include "sql/ddl.h"
#include "sql/parse/ast_ddl.h"

bool open_ddl_is_waiting(const open_ddl *self)
{
    VECTOR_EACH (each, self->errands)
        if (!(*each)->is_done)
            return true;
    return false;
}

static void withdraw_all(open_ddl *self, replicators *crew)
{
    VECTOR_EACH (each, self->errands)
        replicators_withdraw(crew, each);
    VECTOR_FREE(self->errands);
}

void open_ddl_free(open_ddl *self, replicators *crew)
{
    withdraw_all(self, crew);
    arena_destroy(&self->memory);
}

static void add_notice(buffer *notice, const char *text)
{
    if (*text)
        buffer_printf(notice, "%s%s", notice->size ? "; " : "", text);
}

/* A statement makes at most one. */
static const relation *find_draft(const catalog *next)
{
    VECTOR_EACH (each, next->relations)
        if ((*each)->source_id ? !(*each)->schema.count
                               : relation_is_connector(*each) && !(*each)->outside.address)
            return *each;
    return NULL;
}

static uint64_t basis_of(const relation *draft, const catalog *before)
{
    const relation *basis = catalog_find_id(before, draft->id);
    if (!basis)
        basis = draft->inputs.count ? draft->inputs.items[0]
                                    : catalog_find_id(before, draft->source_id);
    return basis ? basis->version : 0;
}

static ddl_progress prepare(open_ddl *self, replicators *crew, const catalog *before, catalog *next,
                            buffer *notice, error *err)
{
    const relation *draft = find_draft(next);
    if (!self->errands.count || self->basis != basis_of(draft, before)) {
        withdraw_all(self, crew);
        self->basis = basis_of(draft, before);
        VECTOR_PUSH(self->errands, replicators_post(crew, ERRAND_PREPARE, draft));
        return DDL_WAITS;
    }
    errand *done = self->errands.items[0];
    if (done->has_failed) {
        *err = done->failure;
        return DDL_FAILED;
    }
    add_notice(notice, buffer_string(&done->notice));
    return ddl_complete(next, draft->id, done->prepared, notice, err) ? DDL_APPLIED : DDL_FAILED;
}

static ddl_progress release(open_ddl *self, replicators *crew, const relation *dropped,
                            buffer *notice, error *err)
{
    errand *done = NULL;
    VECTOR_EACH (each, self->errands)
        if ((*each)->subject->id == dropped->id)
            done = *each;
    if (!done) {
        VECTOR_PUSH(self->errands, replicators_post(crew, ERRAND_RELEASE, dropped));
        return DDL_WAITS;
    }
    const char *kind = relation_kind_name(dropped->kind);
    if (done->has_failed && !self->tree->ddl->force) {
        error_fill(err, done->failure.code,
                   "cannot remove what was made for %s \"%s\" (DROP ... FORCE leaves it there): %s",
                   kind, dropped->name, done->failure.message);
        return DDL_FAILED;
    }
    if (done->has_failed)
        add_notice(notice,
                   arena_printf(self->memory, "what was made for %s \"%s\" is left at '%s'%s: %s",
                                kind, dropped->name, dropped->outside.address,
                                dropped->kind == RELATION_SOURCE
                                    ? ", where a replication slot can fill the disk"
                                    : "",
                                done->failure.message));
    add_notice(notice, buffer_string(&done->notice));
    return DDL_APPLIED;
}

ddl_progress open_ddl_apply(open_ddl *self, replicators *crew, const catalog *before,
                            catalog **next, buffer *notice, error *err)
{
    *next = ddl_apply_as(self->user_id, self->tree, before, notice, err);
    if (!*next)
        return DDL_FAILED;
    ddl_progress progress =
        find_draft(*next) ? prepare(self, crew, before, *next, notice, err) : DDL_APPLIED;
    /* One at a time, so that a failure spares those after it. */
    VECTOR_EACH (each, before->relations)
        if (progress == DDL_APPLIED && relation_is_connector(*each) &&
            !catalog_find_id(*next, (*each)->id))
            progress = release(self, crew, *each, notice, err);
    if (progress != DDL_APPLIED)
        catalog_destroy(next);
    return progress;
}
