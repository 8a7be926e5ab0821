#include "cli/sql/editor.h"

#include <errno.h>
#include <locale.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "base/scan.h"
#include "cli/command.h"
#include "cli/login.h"
#include "cli/output/terminal.h"
#include "cli/sql/completion.h"
#include "cli/sql/recall.h"

#define MAX_LISTED_CHOICES 200
#define CATALOG_GIVE_UP_MS 1000
#define USUAL_WIDTH 80

/* Between these, a terminal puts marks around what is pasted. */
#define MARK_PASTES "\033[?2004h"
#define STOP_MARKING_PASTES "\033[?2004l"

struct editor {
    const script *session;
    EditLine *line;
    History *history;
    const char *prompt;
    bool marks_pastes, is_pasting;
    /* Of its own, since a look-up that fails would abort the user's transaction. */
    weir_client *catalog;
};

static editor *editor_of(EditLine *line)
{
    editor *self;
    el_get(line, EL_CLIENTDATA, &self);
    return self;
}

static char *give_prompt(EditLine *line)
{
    return (char *)editor_of(line)->prompt;
}

/* libedit's own reader misses a Ctrl-C that comes while it is not in read(). */
static int read_character(EditLine *line, wchar_t *out)
{
    (void)line;
    for (mbstate_t state = {0}; !stop_requested();) {
        struct pollfd waits[] = {{STDIN_FILENO, POLLIN, 0}, {stop_descriptor(), POLLIN, 0}};
        if (poll(waits, COUNT_OF(waits), -1) <= 0 || waits[1].revents)
            continue;
        char byte;
        const ssize_t size = read(STDIN_FILENO, &byte, 1);
        if (size == 0 || (size < 0 && errno != EINTR && errno != EAGAIN))
            return (int)size;
        const size_t taken = size > 0 ? mbrtowc(out, &byte, 1, &state) : (size_t)-2;
        if (taken <= 1)
            return 1;
        if (taken == (size_t)-1)
            state = (mbstate_t){0};
    }
    return -1;
}

/* What all of the choices start with, in whole characters. */
static slice common_start(const completion *found)
{
    const char *first = found->choices.items[0],
               *last = found->choices.items[found->choices.count - 1];
    size_t size = 0;
    while (first[size] && first[size] == last[size])
        size++;
    while (size > 0 && continues_character(first[size]))
        size--;
    return (slice){first, size};
}

static void list_choices(const completion *found)
{
    const size_t count = MIN(found->choices.count, MAX_LISTED_CHOICES);
    buffer text = {0};
    size_t widest = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t width = terminal_escape(slice_of(found->choices.items[i]), &text);
        widest = MAX(widest, width + 2);
    }
    struct winsize screen = {0};
    ioctl(STDIN_FILENO, TIOCGWINSZ, &screen);
    const size_t across = MAX((screen.ws_col ? screen.ws_col : USUAL_WIDTH) / MAX(widest, 1), 1);
    text.size = 0;
    for (size_t i = 0, width = 0; i < count; i++) {
        buffer_printf(&text, "%s%*s", i % across ? "" : "\n",
                      i % across ? (int)(widest - width) : 0, "");
        width = terminal_escape(slice_of(found->choices.items[i]), &text);
    }
    if (count < found->choices.count)
        buffer_printf(&text, "\nand %zu more", found->choices.count - count);
    fprintf(stderr, "%s\n", buffer_string(&text));
    buffer_free(&text);
}

static unsigned char apply(editor *self, const completion *found, slice word, arena *memory)
{
    if (found->choices.count == 0)
        return CC_ERROR;
    const slice common = common_start(found);
    const bool is_whole = found->choices.count == 1;
    if (!is_whole && common.size <= word.size) {
        list_choices(found);
        return CC_REDISPLAY;
    }
    int characters = 0;
    for (size_t i = 0; i < word.size; i++)
        characters += !continues_character(word.data[i]);
    el_deletestr(self->line, characters);
    const bool wants_space = is_whole && common.data[common.size - 1] != '(';
    el_insertstr(self->line,
                 arena_printf(memory, "%.*s%s", SLICE_ARGS(common), wants_space ? " " : ""));
    return CC_REFRESH;
}

static weir_client *catalog_client(editor *self)
{
    if (!self->catalog && (self->catalog = login_connect(weir_url(self->session->client))))
        weir_set_give_up(self->catalog, CATALOG_GIVE_UP_MS);
    return self->catalog;
}

static unsigned char complete(EditLine *line, int key)
{
    (void)key;
    editor *self = editor_of(line);
    const LineInfo *shown = el_line(line);
    const slice typed = {shown->buffer, (size_t)(shown->cursor - shown->buffer)};
    if (self->is_pasting || slice_trim(typed).size == 0)
        return el_insertstr(line, "\t") == 0 ? CC_REFRESH : CC_ERROR;

    arena *memory = arena_new();
    const slice before = script_pending_text(self->session);
    const char *text = arena_printf(memory, "%.*s%.*s", SLICE_ARGS(before),
                                    (int)(shown->lastchar - shown->buffer), shown->buffer);
    const size_t cursor = before.size + typed.size;
    completion found = completion_find(catalog_client(self), slice_of(text), cursor, memory);
    const unsigned char outcome =
        found.start < before.size
            ? CC_ERROR
            : apply(self, &found, (slice){text + found.start, cursor - found.start}, memory);
    arena_destroy(&memory);
    return outcome;
}

static unsigned char begin_paste(EditLine *line, int key)
{
    (void)key;
    editor_of(line)->is_pasting = true;
    return CC_NORM;
}

static unsigned char end_paste(EditLine *line, int key)
{
    (void)key;
    editor_of(line)->is_pasting = false;
    return CC_NORM;
}

static void bind_keys(editor *self)
{
    EditLine *line = self->line;
    el_set(line, EL_ADDFN, "weir-complete", "Complete a keyword or a name", complete);
    el_set(line, EL_ADDFN, "weir-begin-paste", "Take tabs as text", begin_paste);
    el_set(line, EL_ADDFN, "weir-end-paste", "Let tabs complete again", end_paste);
    static const char *const keys[][2] = {
        {"^R", "em-inc-search-prev"},      {"^W", "ed-delete-prev-word"},
        {"\\e[3~", "ed-delete-next-char"}, {"\\e[1~", "ed-move-to-beg"},
        {"\\e[4~", "ed-move-to-end"},      {"\\e[1;5D", "ed-prev-word"},
        {"\\e[1;5C", "em-next-word"}};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        el_set(line, EL_BIND, keys[i][0], keys[i][1], NULL);
    el_source(line, NULL); /* the user's ~/.editrc, whose choice of vi or emacs resets all keys */
    el_set(line, EL_BIND, "^I", "weir-complete", NULL);

    /* In vi, Escape is a key of its own, and cannot start a mark. */
    const char *style, *kind = getenv("TERM");
    el_get(line, EL_EDITOR, &style);
    if (strcmp(style, "emacs") != 0)
        return;
    el_set(line, EL_BIND, "\\e[200~", "weir-begin-paste", NULL);
    el_set(line, EL_BIND, "\\e[201~", "weir-end-paste", NULL);
    self->marks_pastes = kind && strcmp(kind, "dumb") != 0 && isatty(STDERR_FILENO);
}

editor *editor_new(const script *session)
{
    /* Statements are UTF-8, and in any other locale libedit would drop what is not ASCII. */
    setlocale(LC_CTYPE, "C.UTF-8");
    EditLine *line = el_init("weir", stdin, stderr, stderr);
    if (!line)
        return NULL;
    editor *self = NEW(editor);
    *self = (editor){.session = session, .line = line, .history = recall_open()};
    el_set(line, EL_CLIENTDATA, self);
    el_set(line, EL_PROMPT, give_prompt);
    el_set(line, EL_EDITOR, "emacs");
    el_set(line, EL_HIST, history, self->history);
    el_set(line, EL_GETCFN, read_character);
    el_set(line, EL_SIGNAL, 1); /* it restores the terminal, and passes the signal on */
    bind_keys(self);
    return self;
}

void editor_destroy(editor **self)
{
    if (!*self)
        return;
    el_end((*self)->line);
    history_end((*self)->history);
    weir_disconnect(&(*self)->catalog);
    free(*self);
    *self = NULL;
}

const char *editor_read(editor *self, const char *prompt)
{
    self->prompt = prompt;
    /* Before the prompt shows, or the terminal itself would echo and edit what is typed at once. */
    el_set(self->line, EL_PREP_TERM, 1);
    int size;
    fputs(self->marks_pastes ? MARK_PASTES : "", stderr);
    const char *text = el_gets(self->line, &size);
    fputs(self->marks_pastes ? STOP_MARKING_PASTES : "", stderr);
    return stop_requested() ? NULL : text;
}

void editor_remember(editor *self, const char *statement)
{
    recall_add(self->history, statement);
}

void editor_interrupt(editor *self)
{
    self->is_pasting = false;
}
