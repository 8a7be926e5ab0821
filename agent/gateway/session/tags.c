/* The words with which PostgreSQL answers each kind of statement. */
#include <inttypes.h>

#include "agent/gateway/session/state.h"
#include "sql/parse/ast_placement.h"
#include "sql/parse/ast_routine.h"
#include "sql/parse/ast_users.h"

static void append_ddl_tag(const ast_ddl *ddl, buffer *out)
{
    static const char *const objects[] = {
        [OBJECT_STREAM] = "STREAM",       [OBJECT_CTABLE] = "TABLE",
        [OBJECT_VIEW] = "VIEW",           [OBJECT_MATERIALIZED_VIEW] = "MATERIALIZED VIEW",
        [OBJECT_INDEX] = "INDEX",         [OBJECT_SOURCE] = "SOURCE",
        [OBJECT_SINK] = "SINK",           [OBJECT_WINDOW] = "WINDOW",
        [OBJECT_PROCEDURE] = "PROCEDURE", [OBJECT_TRIGGER] = "TRIGGER",
        [OBJECT_DATAFLOW] = "DATAFLOW",
    };
    buffer_printf(out, "%s %s",
                  ddl->kind == DDL_DROP    ? "DROP"
                  : ddl->kind == DDL_ALTER ? "ALTER"
                                           : "CREATE",
                  ddl->kind == DDL_CREATE_ROUTER  ? "ROUTER"
                  : ddl->kind == DDL_CREATE_INDEX ? "INDEX"
                                                  : objects[ddl->object]);
}

static void append_counted(const char *words, uint64_t count, buffer *out)
{
    buffer_printf(out, "%s %" PRIu64, words, count);
}

void portal_tag(const portal *self, uint64_t rows, buffer *out)
{
    static const char *const words[] = {
        [STATEMENT_SELECT] = "SELECT",   [STATEMENT_INSERT] = "INSERT 0",
        [STATEMENT_UPSERT] = "INSERT 0", [STATEMENT_UPDATE] = "UPDATE",
        [STATEMENT_DELETE] = "DELETE",   [STATEMENT_ERASE] = "DELETE",
        [STATEMENT_FLUSH] = "FLUSH",     [STATEMENT_ADVANCE_WATERMARK] = "ALTER STREAM",
        [STATEMENT_SHOW] = "SHOW",       [STATEMENT_EXPLAIN] = "EXPLAIN",
        [STATEMENT_COPY] = "COPY",
    };
    const statement *tree = self->tree;
    if (!tree)
        return;
    if (tree->kind == STATEMENT_DDL && tree->ddl->users) {
        buffer_append_string(out, tree->ddl->users->tag);
    } else if (tree->kind == STATEMENT_DDL && tree->ddl->placement) {
        buffer_append_string(out, tree->ddl->placement->tag);
    } else if (tree->kind == STATEMENT_DDL) {
        append_ddl_tag(tree->ddl, out);
    } else if (tree->kind == STATEMENT_TRANSACTION) {
        const bool was_doomed =
            tree->transaction->verb == VERB_COMMIT && self->phase_before == TRANSACTION_FAILED;
        buffer_append_string(out, was_doomed ? "ROLLBACK" : tree->transaction->tag);
    } else if (statement_command(tree, COMMAND_FETCH) || statement_command(tree, COMMAND_MOVE)) {
        append_counted(tree->session->tag, self->count, out);
    } else if (tree->kind == STATEMENT_CALL) {
        buffer_append_string(out, tree->call->body->kind == AST_STEP_CALL ? "CALL" : "DO");
    } else if (tree->kind == STATEMENT_SESSION) {
        buffer_append_string(out, tree->session->tag);
    } else if (statement_is_write(tree) && tree->write->truncates) {
        buffer_append_string(out, "TRUNCATE TABLE");
    } else if (statement_is_write(tree)) {
        append_counted(words[tree->kind], self->count, out);
    } else if (tree->kind == STATEMENT_SELECT || tree->kind == STATEMENT_COPY) {
        append_counted(words[tree->kind], rows, out);
    } else {
        buffer_append_string(out, words[tree->kind]);
    }
}
