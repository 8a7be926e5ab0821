/* All that is read from a client who has not logged in. None of it lets the client in. */
#include "agent/gateway/http/login.h"
#include "agent/gateway/postgres/conversation.h"
#include "base/scram_exchange.h"
#include "tests/support/base/virtual_clock.h"
#include "tests/support/fuzz/fuzz.h"

enum { POSTGRES, POSTGRES_TLS, SCRAM, SCRAM_BOUND, HTTP, VERIFIER, CHOICES };

#define BINDING "the hash of a certificate"
#define TLS_REQUEST FUZZ_BYTES("\0\0\0\x08\x04\xd2\x16\x2f")
#define STARTUP "\0\0\0\x12\0\3\0\0user\0ann\0\0"
#define FIRST "p\0\0\0\x1fSCRAM-SHA-256\0\0\0\0\x09n,,n=,r=a"
#define KEY "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
#define NONCE "aAAAAAAAAAAAAAAAAAAAAAAAA"

/* One round, so that a guess is cheap. No password has these keys. */
static const scram_verifier verifier = {.iterations = 1, .salt_bytes = SCRAM_SALT_BYTES};

void fuzz_make_seeds(arena *memory)
{
    (void)memory;
    const slice login = FUZZ_BYTES(STARTUP FIRST "p\0\0\0\x55"
                                                 "c=biws,r=" NONCE ",p=" KEY);
    fuzz_seed_choice(POSTGRES, login);
    fuzz_seed_choice(POSTGRES_TLS, login);
    fuzz_seed_choice(POSTGRES, FUZZ_BYTES("\0\0\0\x10\x04\xd2\x16\x2e\0\0\0\1\0\0\0\2"));
    fuzz_seed_choice(SCRAM, slice_of("n,,n=ann,r=a,x=y\nc=biws,r=" NONCE ",p=" KEY));
    fuzz_seed_choice(SCRAM_BOUND, slice_of("p=tls-server-end-point,,n=,r=a\nc=,r=,p=" KEY));
    fuzz_seed_choice(HTTP, slice_of("Basic YW5uOmd1ZXNz"));
    fuzz_seed_choice(VERIFIER, slice_of(SCRAM_TEXT_PREFIX "4096:c2FsdA==$" KEY ":" KEY));
}

static slice start_tls(void *context)
{
    (void)context;
    return slice_of(BINDING);
}

static void feed(conversation *talk, slice bytes)
{
    if (bytes.size > 0)
        conversation_feed(talk, bytes);
    while (conversation_step(talk) == NEEDS_TURN)
        continue;
    conversation_sent(talk, conversation_output(talk).size);
    ASSERT(!conversation_has_started(talk));
}

static void try_postgres(gateway *door, bool has_tls, slice input)
{
    conversation *talk = conversation_new(
        door, (backend_key){1, 2}, (conversation_host){.start_tls = has_tls ? start_tls : NULL});
    if (has_tls)
        feed(talk, TLS_REQUEST);
    /* In two parts, since a login outlasts the bytes that it began with. */
    feed(talk, (slice){input.data, input.size / 2});
    feed(talk, (slice){input.data + input.size / 2, input.size - input.size / 2});
    conversation_destroy(&talk);
}

/* The nonce is all zeros here, so that the last message can get as far as its proof. */
static void try_scram(bool is_bound, slice input, arena *memory)
{
    const char *cut = memchr(input.data, '\n', input.size);
    const size_t first_bytes = cut ? (size_t)(cut - input.data) : input.size;
    scram_exchange exchange = {verifier, .binding = slice_of(is_bound ? BINDING : "")};
    const slice first = {arena_copy(memory, input.data, first_bytes), first_bytes};
    buffer answer = {0};
    error err;
    if (scram_exchange_start(&exchange,
                             slice_of(is_bound ? SCRAM_MECHANISM_BOUND : SCRAM_MECHANISM), first,
                             &answer, &err) &&
        cut)
        ASSERT(!scram_exchange_finish(&exchange, (slice){cut + 1, input.size - first_bytes - 1},
                                      &answer, &err));
    scram_exchange_free(&exchange);
    buffer_free(&answer);
}

static void try_verifier(slice input)
{
    scram_verifier parsed, again;
    if (!scram_verifier_parse(input, &parsed))
        return;
    buffer text = {0};
    scram_verifier_format(&parsed, &text);
    ASSERT(scram_verifier_parse(buffer_slice(&text), &again) &&
           memcmp(&parsed, &again, sizeof parsed) == 0);
    buffer_free(&text);
}

void fuzz_one(slice input, arena *memory)
{
    const unsigned choice = fuzz_choose(&input, CHOICES);
    virtual_clock clock = virtual_clock_make(1);
    user_entry ann = {.id = TOPIC_FIRST_FREE, .name = "ann", .verifier = verifier};
    catalog known = {.version = 1, .users = {true, .entries = {&ann, 1, 1}}};
    gateway door = {.host = &(platform){.clock = &clock.source},
                    .home = &(partition){.catalog = &known},
                    .limits = &LIMITS_DEFAULT};
    if (choice == POSTGRES || choice == POSTGRES_TLS)
        try_postgres(&door, choice == POSTGRES_TLS, input);
    else if (choice == SCRAM || choice == SCRAM_BOUND)
        try_scram(choice == SCRAM_BOUND, input, memory);
    else if (choice == HTTP)
        ASSERT(!login_check(ARENA_NEW(memory, login_cache), &door,
                            arena_strndup(memory, input.data, input.size), &(uint64_t){0},
                            &(error){0}));
    else
        try_verifier(input);
}
