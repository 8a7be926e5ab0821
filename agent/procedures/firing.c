/* One transaction of a trigger, or one nested transaction of several. */
#include <endian.h>
#include <xxhash.h>

#include "agent/procedures/state.h"
#include "agent/runtime/commit.h"
#include "sql/expr/random.h"

/* The triggers that may take part. */
static trigger_list parts_of(const dataflows *self)
{
    const uint32_t nest = self->entries.items[0]->node.nest;
    if (!nest)
        return self->entries;
    trigger_list parts = {self->triggers.items, 0, 0};
    while (parts.items[0]->node.nest != nest)
        parts.items++;
    while (parts.items + parts.count < self->triggers.items + self->triggers.count &&
           parts.items[parts.count]->node.nest == nest)
        parts.count++;
    return parts;
}

static bool is_entry(const dataflows *self, const trigger *part)
{
    VECTOR_EACH (each, self->entries)
        if (*each == part)
            return true;
    return false;
}

bool firing_needs_snapshot(const dataflows *self)
{
    const trigger_list parts = parts_of(self);
    VECTOR_EACH (each, parts)
        if ((*each)->node.action->needs_snapshot)
            return true;
    return false;
}

/* Recovery finds the same number again. See docs/formats.md. */
static uint64_t seed_of(const dataflows *self)
{
    const trigger *first = self->entries.items[0];
    const uint64_t facts[] = {htole64(self->home->disk_id),
                              htole64((uint64_t)self->data->rules.now_us),
                              htole64(first->intake->id), htole64(first->waiting.taken)};
    return XXH3_64bits(facts, sizeof facts);
}

static bool fire(dataflows *self, trigger *part, const batch *rows, row_range some)
{
    routine *action = part->node.action;
    if (!interpreter_is_wanted(action, rows, some.first))
        return true;
    part->fired++;
    self->running.context = part;
    return interpreter_fire(&self->running, action, rows, some);
}

/* What the earlier parts have written to this one's source. */
static bool fire_for_draft(dataflows *self, trigger *part)
{
    const draft *source = store_draft(self->data, part->source);
    const uint32_t count = source->rows.all.rows - source->settled;
    part->took_draft = count > 0;
    if (count == 0)
        return true;
    batch *rows = batch_slice(&source->rows.all, source->settled, count, self->scratch);
    rows->header.commit_time_us = self->data->rules.now_us;
    rows = batch_conform(rows, part->waiting.fields, self->scratch);
    for (row_range some = {0, 0}; some.end < count; some.first = some.end) {
        some.end = part->waiting.takes_batches
                       ? count
                       : some.first + 1 + (batch_sign(rows, some.first) == SIGN_UPDATE_OLD);
        if (!fire(self, part, rows, some))
            return false;
    }
    return true;
}

bool firing_run(dataflows *self, store_rules rules)
{
    const trigger_list parts = parts_of(self);
    int64_t asked_us = 0;
    VECTOR_EACH (each, parts) {
        asked_us = MAX(asked_us, (*each)->node.action->time_limit_us);
        rules.follows_rejected |= !(*each)->intake->keeps_rejected;
        (*each)->fired = 0;
        (*each)->took_draft = false;
    }
    rules.time_limit_us = rules.time_limit_us && asked_us ? asked_us : rules.time_limit_us;
    rules.is_repeatable = self->entries.items[0]->node.is_weak;
    rules.is_trigger = true;
    store_begin(self->data, rules);
    arena_reset(self->scratch);

    const uint64_t before = random_use(seed_of(self));
    bool ok = true;
    for (size_t at = 0; ok && at < parts.count; at++) {
        trigger *part = parts.items[at];
        if (is_entry(self, part))
            ok = fire(self, part, &part->waiting.rows.all, inbox_item(&part->waiting));
        else if (part->node.is_fed_inside)
            ok = fire_for_draft(self, part);
    }
    random_use(before);
    return ok;
}

static void take_items(dataflows *self)
{
    VECTOR_EACH (each, self->entries) {
        inbox_take(&(*each)->waiting, (*each)->waiting.next_end);
        (*each)->has_news = true;
    }
}

/* The next triggers need not wait for the drafts to be appended. */
static void hand_on(void *context, const draft *from, row_range added)
{
    const dataflows *self = context;
    VECTOR_EACH (input, from->target->consumers)
        if ((*input)->owner->trigger)
            trigger_hand((*input)->owner->trigger, &from->rows.all, added, self->scratch);
}

bool firing_commit(dataflows *self)
{
    const trigger_list parts = parts_of(self);
    take_items(self);
    const bool is_watched =
        store_settle(self->data, self->data->rules.within ? NULL : hand_on, self);
    VECTOR_EACH (each, parts) {
        trigger *part = *each;
        part->committed += part->fired;
        /* Its inbox was empty, and it has run for what that was just given. */
        if (part->took_draft)
            inbox_take(&part->waiting, inbox_received(&part->waiting));
    }
    return is_watched;
}

static void reject_item(dataflows *self, const trigger *entry, const char *reason)
{
    const row_range item = inbox_item(&entry->waiting);
    batch rows = entry->waiting.rows.all;
    rows.schema = &entry->source->definition->schema;
    for (uint32_t row = item.first; row < item.end; row++)
        if (batch_sign(&rows, row) != SIGN_UPDATE_OLD)
            commit_reject_row(self->home, entry->source, &rows, row, reason);
}

static void record_abort(dataflows *self)
{
    const trigger *failed = self->running.context;
    failure_site *where = &self->running.site;
    if (where->within && where->within->definition == failed->intake->definition)
        where->within = NULL;
    const char *site = interpreter_describe_site(&self->running, self->scratch);
    const char *reason =
        arena_printf(self->scratch, "trigger %s: %s (%s%s%s)", trigger_name(failed),
                     self->failure.message, self->failure.code, site ? " " : "", site ? site : "");
    VECTOR_EACH (entry, self->entries) {
        (*entry)->aborted++;
        if ((*entry)->intake->keeps_rejected)
            reject_item(self, *entry, reason);
        else
            platform_report(self->home->host, self->home->name, "%s", reason);
    }
}

void firing_abort(dataflows *self)
{
    store_undo(self->data, 0);
    if (!self->home->replaying)
        record_abort(self);
    take_items(self);
}
