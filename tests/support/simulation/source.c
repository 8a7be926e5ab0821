#include "tests/support/simulation/source.h"

#include "tests/support/base/rows.h"

const relation *connector_definition(const connector *self)
{
    return self->definition;
}

channel *connector_agent(connector *self)
{
    return self->home->door;
}

bool connector_wait(connector *self, const struct pollfd *descriptors, size_t count,
                    int64_t deadline_us, error *err)
{
    world_step(self->home);
    if (self->home->has_failed)
        *err = self->home->failure;
    return !self->home->has_failed;
}

connector source_make(world *home)
{
    relation *source = relation_new();
    source->name = "shop";
    source->kind = RELATION_SOURCE;
    source->partition = "a1";
    source->outside = (outside_link){.system = "test", .address = "nowhere"};
    world_define(home, source);
    return (connector){.home = home, .definition = source};
}

void source_end(connector *self)
{
    relation_release(&self->definition);
    VECTOR_EACH (mirror, self->mirrors)
        relation_release(mirror);
    VECTOR_FREE(self->mirrors);
}

const relation *source_define_mirror(connector *self, const char *name, const char *columns,
                                     const char *key)
{
    relation *mirror = relation_from_text(0, name, columns, key);
    mirror->source_id = self->definition->id;
    mirror->outside = (outside_link){.system = "test", .table_name = mirror->name};
    VECTOR_EACH (earlier, self->mirrors) {
        if (strcmp((*earlier)->name, name) == 0) {
            mirror->id = (*earlier)->id;
            mirror->schema_version = (*earlier)->schema_version + 1;
        }
    }
    world_define(self->home, mirror);
    VECTOR_PUSH(self->mirrors, mirror);
    return mirror;
}

mirror_writer *source_connect(connector *self)
{
    for (;;) {
        error err;
        mirror_writer *writer = mirror_writer_open(self, &err);
        if (writer)
            return writer;
        assert_ok(!self->home->has_failed && failure_is_transient(&err), err);
    }
}

bool source_settle(connector *self, mirror_writer *writer, error *err)
{
    slice durable;
    while (mirror_writer_durable(writer, &durable, err)) {
        if (mirror_writer_pending(writer) == 0)
            return true;
        if (!connector_wait(self, NULL, 0, DEADLINE_NEVER, err))
            break;
    }
    return false;
}
