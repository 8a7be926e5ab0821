/* Turns a row pattern into a program whose branches, tried depth first, find matches in the
 * standard's order of preference. */
#include "base/suggest.h"
#include "sql/plan/special/recognize.h"

static const variable_name *find_name(const recognition_binder *self, const char *name)
{
    VECTOR_EACH (each, self->names)
        if (strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

variable_set pattern_resolve(recognition_binder *self, const char *name, int position)
{
    const variable_name *found = find_name(self, name);
    if (found)
        return found->members;
    suggestion near = {.typed = name};
    VECTOR_EACH (each, self->names)
        suggestion_offer(&near, each->name);
    refuse(self->planner, position, SQLSTATE_NO_OBJECT, "\"%s\" is not a variable of the PATTERN%s",
           name, planner_hint(self->planner, near.best));
    return 0;
}

bool pattern_declare(recognition_binder *self, const ast_pattern *pattern)
{
    VECTOR_EACH (part, pattern->parts)
        if (!pattern_declare(self, *part))
            return false;
    if (pattern->kind != PATTERN_VARIABLE || find_name(self, pattern->variable))
        return true;
    if (self->names.count == MAX_PATTERN_VARIABLES)
        return refuse(self->planner, pattern->position, SQLSTATE_LIMIT,
                      "a PATTERN can have at most %d variables", MAX_PATTERN_VARIABLES);
    arena *memory = self->planner->memory;
    variable_name added = {arena_strdup(memory, pattern->variable), 1U << self->names.count};
    ARENA_PUSH(memory, self->names, added);
    ARENA_PUSH(memory, self->made->variables, (pattern_variable){.name = added.name});
    return true;
}

static bool can_be_empty(const ast_pattern *pattern)
{
    if (pattern->kind == PATTERN_VARIABLE)
        return false;
    if (pattern->kind == PATTERN_REPEAT && pattern->least == 0)
        return true;
    bool deciding = pattern->kind == PATTERN_CHOICE;
    VECTOR_EACH (part, pattern->parts)
        if (can_be_empty(*part) == deciding)
            return deciding;
    return !deciding;
}

static uint32_t here(const recognition_binder *self)
{
    return (uint32_t)self->made->program.count;
}

static uint32_t append(recognition_binder *self, pattern_opcode opcode)
{
    uint32_t at = here(self);
    pattern_instruction added = {.opcode = opcode, .next = at + 1};
    ARENA_PUSH(self->planner->memory, self->made->program, added);
    return at;
}

/* Makes the branch at `at` choose between one more round, at `again`, and what is written next. */
static void close_branch(recognition_binder *self, uint32_t at, uint32_t again, bool reluctant)
{
    pattern_instruction *branch = &self->made->program.items[at];
    branch->next = reluctant ? here(self) : again;
    branch->otherwise = reluctant ? again : here(self);
}

static bool compile(recognition_binder *self, const ast_pattern *pattern);

static bool compile_choice(recognition_binder *self, const ast_pattern *choice)
{
    VECTOR(uint32_t) jumps = {0};
    size_t last = choice->parts.count - 1;
    for (size_t i = 0; i < last; i++) {
        uint32_t branch = append(self, PATTERN_BRANCH);
        if (!compile(self, choice->parts.items[i]))
            return false;
        ARENA_PUSH(self->planner->memory, jumps, append(self, PATTERN_JUMP));
        close_branch(self, branch, branch + 1, false);
    }
    if (!compile(self, choice->parts.items[last]))
        return false;
    VECTOR_EACH (jump, jumps)
        self->made->program.items[*jump].next = here(self);
    return true;
}

static bool compile_repeat(recognition_binder *self, const ast_pattern *repeat)
{
    const ast_pattern *body = repeat->parts.items[0];
    bool loops = repeat->most == PATTERN_UNBOUNDED;
    if (loops && can_be_empty(body))
        return refuse(self->planner, repeat->position, SQLSTATE_UNSUPPORTED,
                      "this repeats without bound something that can match no rows; make it take "
                      "at least one, as (A | B)* does in place of (A? B?)*");
    VECTOR(uint32_t) exits = {0};
    uint32_t rounds = loops ? MAX(repeat->least, 1) : repeat->most, last_round = 0;
    for (uint32_t round = 0; round < rounds; round++) {
        if (round >= repeat->least)
            ARENA_PUSH(self->planner->memory, exits, append(self, PATTERN_BRANCH));
        last_round = here(self);
        if (!compile(self, body))
            return false;
    }
    if (loops)
        close_branch(self, append(self, PATTERN_BRANCH), last_round, repeat->reluctant);
    VECTOR_EACH (branch, exits)
        close_branch(self, *branch, *branch + 1, repeat->reluctant);
    return true;
}

static bool compile(recognition_binder *self, const ast_pattern *pattern)
{
    if (pattern->kind == PATTERN_CHOICE)
        return compile_choice(self, pattern);
    if (pattern->kind == PATTERN_REPEAT)
        return compile_repeat(self, pattern);
    VECTOR_EACH (part, pattern->parts)
        if (!compile(self, *part))
            return false;
    if (pattern->kind == PATTERN_SEQUENCE)
        return true;
    if (here(self) >= MAX_PATTERN_INSTRUCTIONS)
        return refuse(self->planner, pattern->position, SQLSTATE_LIMIT,
                      "with its quantifiers written out, the PATTERN has more than %d parts; use "
                      "+ or *, and count() in DEFINE",
                      MAX_PATTERN_INSTRUCTIONS);
    uint32_t take = append(self, PATTERN_TAKE);
    self->made->program.items[take].variable =
        (uint32_t)(find_name(self, pattern->variable) - self->names.items);
    return true;
}

/* For each instruction, the variables that can take the next row or, with `any_row`, a later one.
 * Only loops lead backward, so a few passes from the end settle it. */
static variable_set *reachable_variables(const recognition_binder *self, bool any_row)
{
    const pattern_instruction *program = self->made->program.items;
    variable_set *sets = arena_zeroed(self->planner->memory, here(self) * sizeof *sets);
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t at = here(self) - 1; at-- > 0;) {
            const pattern_instruction *step = &program[at];
            variable_set found = sets[step->next];
            if (step->opcode == PATTERN_BRANCH)
                found |= sets[step->otherwise];
            else if (step->opcode == PATTERN_TAKE)
                found = (any_row ? found : 0) | 1U << step->variable;
            changed |= found != sets[at];
            sets[at] = found;
        }
    }
    return sets;
}

static void assign_memos(recognition_binder *self)
{
    recognition *made = self->made;
    variable_set reading_match = 0;
    for (uint32_t i = 0; i < made->variables.count; i++)
        reading_match |= (variable_set)made->variables.items[i].reads_match << i;
    const variable_set *ahead = reachable_variables(self, true);
    /* Branches after the 64th go without, which costs only time. */
    uint64_t memo = 1;
    for (uint32_t at = 0; at < here(self); at++) {
        if (made->program.items[at].opcode == PATTERN_BRANCH && !(ahead[at] & reading_match)) {
            made->program.items[at].memo = memo;
            memo <<= 1;
        }
    }
}

bool pattern_compile(recognition_binder *self, const ast_pattern *pattern)
{
    if (!compile(self, pattern))
        return false;
    append(self, PATTERN_ACCEPT);
    self->made->matches_empty = can_be_empty(pattern);
    self->made->openers = reachable_variables(self, false)[0];
    assign_memos(self);
    return true;
}
