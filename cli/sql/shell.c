#include "cli/sql/shell.h"

#include <signal.h>
#include <stdio.h>

#include "base/scan.h"
#include "cli/command.h"
#include "cli/output/terminal.h"
#include "cli/sql/backslash.h"
#include "cli/sql/editor.h"
#include "client/batches.h"
#include "sql/parse/lexer.h"

typedef struct {
    script *session;
    editor *lines;
    buffer typed; /* the lines of the present statement, which are recalled together */
} shell;

static const char *prompt(const shell *self)
{
    const bool is_pending = script_is_pending(self->session);
    if (!weir_in_transaction(self->session->client))
        return is_pending ? "   -> " : "weir> ";
    return is_pending ? "    -> " : self->session->is_aborted ? "weir!> " : "weir*> ";
}

static void remember(shell *self, slice text)
{
    while (text.size > 0 && is_space(text.data[text.size - 1]))
        text.size--;
    char *entry = memory_printf("%.*s", SLICE_ARGS(text));
    if (text.size > 0)
        editor_remember(self->lines, entry);
    free(entry);
}

static void end_statement(shell *self)
{
    remember(self, (slice){buffer_string(&self->typed), self->typed.size});
    self->typed.size = 0;
    script_reset(self->session);
}

/* Ctrl-C may have come when no call waited, and must not cancel the next statement. */
static void absorb_interrupt(shell *self)
{
    client_forget_interrupt(self->session->client);
    editor_interrupt(self->lines);
    stop_clear();
    fputc('\n', stderr);
    end_statement(self);
}

/* In a string or a comment that is still open, a backslash is text. */
static bool is_between_tokens(slice text)
{
    arena *memory = arena_new();
    token word = {0};
    error ignored;
    bool is_read;
    while ((is_read = lexer_read(text, word.end, memory, &word, &ignored)) &&
           word.kind != TOKEN_END)
        ;
    arena_destroy(&memory);
    return is_read;
}

/* The backslash command that the line is, or stands for; otherwise nothing. */
static slice command_of(const shell *self, const char *line)
{
    slice text = slice_trim(slice_of(line));
    if (text.size > 0 && *text.data == '\\' &&
        is_between_tokens(script_pending_text(self->session)))
        return text;
    text.size -= text.size > 0 && text.data[text.size - 1] == ';';
    if (script_is_pending(self->session))
        return slice_of("");
    return slice_of(slice_is_word(text, "quit") || slice_is_word(text, "exit") ? "\\q"
                    : slice_is_word(text, "help")                              ? "\\?"
                                                                               : "");
}

/* False to leave. */
static bool take_line(shell *self, const char *line)
{
    const slice order = command_of(self, line);
    bool has_ended = false;
    if (order.size == 0) {
        buffer_append_string(&self->typed, line);
        has_ended = script_feed(self->session, slice_of(line)) != SCRIPT_GOES_ON;
    } else if (backslash_run(self->session, order) == BACKSLASH_QUIT) {
        return false;
    } else {
        remember(self, slice_of(line));
    }
    if (has_ended || !script_is_pending(self->session))
        end_statement(self);
    return true;
}

int shell_run(script *session)
{
    shell self = {.session = session, .lines = editor_new(session)};
    if (!self.lines)
        return command_failed("cannot use this terminal; give the statements with -c or -f");
    signal(SIGTERM, SIG_DFL); /* only SIGINT means "this statement" */

    terminal_say("Connected to %s. Type help for help.", weir_url(session->client));
    for (bool goes_on = true; goes_on;) {
        const char *line = editor_read(self.lines, prompt(&self));
        if (!line && !stop_requested())
            fputc('\n', stderr);
        goes_on = line ? take_line(&self, line) : stop_requested();
        if (stop_requested())
            absorb_interrupt(&self);
    }
    editor_destroy(&self.lines);
    buffer_free(&self.typed);
    return EXIT_DONE;
}
