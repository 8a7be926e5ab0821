#include "cli/sql/shell.h"

#include <ctype.h>
#include <histedit.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>

#include "cli/command.h"
#include "client/batches.h"

#define HISTORY_LINES 1000

static const char help[] =
    "End a statement with a semicolon; it may span lines.\n"
    "  SHOW STREAMS; SHOW CTABLES;   list what there is\n"
    "  Ctrl-C                        stops a query, or drops what was typed\n"
    "  \\q, quit or Ctrl-D            leaves\n";

typedef struct {
    script *session;
    EditLine *editor;
    History *history;
    buffer typed; /* the lines of the present statement, which are recalled together */
} shell;

static char *prompt(EditLine *editor)
{
    shell *self;
    el_get(editor, EL_CLIENTDATA, &self);
    return script_is_pending(self->session) ? "   -> " : "weir> ";
}

static slice trimmed(const char *line)
{
    slice word = slice_of(line + strspn(line, " \t"));
    while (word.size > 0 &&
           (isspace((unsigned char)word.data[word.size - 1]) || word.data[word.size - 1] == ';'))
        word.size--;
    return word;
}

static void end_statement(shell *self)
{
    while (self->typed.size > 0 && self->typed.data[self->typed.size - 1] == '\n')
        self->typed.size--;
    HistEvent event;
    if (self->typed.size > 0)
        history(self->history, &event, H_ENTER, buffer_string(&self->typed));
    self->typed.size = 0;
    script_reset(self->session);
}

/* Ctrl-C may have come when no call waited, and must not cancel the next statement. */
static void absorb_interrupt(shell *self)
{
    client_forget_interrupt(self->session->client);
    stop_clear();
    fputc('\n', stderr);
    end_statement(self);
}

/* False to leave. */
static bool take_line(shell *self, const char *line)
{
    slice word = trimmed(line);
    bool is_first = !script_is_pending(self->session);
    if (slice_is(word, "\\q") || (is_first && (slice_is(word, "quit") || slice_is(word, "exit"))))
        return false;
    if (is_first && (slice_is(word, "help") || (word.size > 0 && word.data[0] == '\\'))) {
        fputs(help, stderr);
        return true;
    }
    buffer_append_string(&self->typed, line);
    if (script_feed(self->session, slice_of(line)) != SCRIPT_GOES_ON ||
        !script_is_pending(self->session))
        end_statement(self);
    return true;
}

int shell_run(script *session)
{
    setlocale(LC_CTYPE, "");
    shell self = {session, el_init("weir", stdin, stderr, stderr), history_init(), {0}};
    if (!self.editor || !self.history)
        return command_failed("cannot use this terminal; give the statements with -c or -f");
    HistEvent event;
    history(self.history, &event, H_SETSIZE, HISTORY_LINES);
    history(self.history, &event, H_SETUNIQUE, 1);
    el_set(self.editor, EL_CLIENTDATA, &self);
    el_set(self.editor, EL_PROMPT, prompt);
    el_set(self.editor, EL_EDITOR, "emacs");
    el_set(self.editor, EL_HIST, history, self.history);
    el_set(self.editor, EL_SIGNAL, 1); /* it restores the terminal, and passes the signal on */
    signal(SIGTERM, SIG_DFL);          /* only SIGINT means "this statement" */

    fprintf(stderr, "Connected to %s. Type help for help.\n", weir_url(session->client));
    for (bool goes_on = true; goes_on;) {
        int size;
        const char *line = el_gets(self.editor, &size);
        if (!stop_requested())
            goes_on = line && take_line(&self, line);
        if (stop_requested())
            absorb_interrupt(&self);
    }
    el_end(self.editor);
    history_end(self.history);
    buffer_free(&self.typed);
    return EXIT_DONE;
}
