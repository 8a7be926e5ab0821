#include "agent/gateway/local_request.h"

#include <inttypes.h>

#include "agent/gateway/cursor.h"
#include "agent/gateway/transactions.h"

void local_request(gateway *door, slice peer, uint64_t user_id, slice body, reply_handler *on_reply,
                   void *context)
{
    request *asked =
        request_new(door, &(net_message){.label = slice_of(""), .body = body, .peer = peer});
    asked->user_id = user_id;
    asked->on_reply = on_reply;
    asked->context = context;
    gateway_serve(door, asked);
}

static void ignore_reply(void *context, const reply *answer)
{
    (void)context;
    (void)answer;
}

void local_cursor_close(gateway *door, slice peer, uint64_t cursor_id)
{
    buffer body = {0};
    map_writer fields = request_begin(&body, "close");
    pack_uint(map_key(&fields, "cursor"), cursor_id);
    local_request(door, peer, USER_CLUSTER, buffer_slice(&body), ignore_reply, NULL);
    buffer_free(&body);
}

static void close_unwanted_cursor(void *context, const reply *answer)
{
    const msgpack_object *id = answer->map ? map_find(answer->map, "cursor") : NULL;
    if (id && id->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        local_cursor_close(context, slice_of(""), id->via.u64);
}

/* Another agent that is opening a cursor is heard out, since only its reply tells what to close. */
static void drop(request **place)
{
    request *asked = *place;
    const cursor *stand_in = cursor_find(asked->door, asked->cursor_id);
    if (asked->is_forwarding)
        request_withdraw(asked);
    if (asked->is_answered || (stand_in && stand_in->remote_agent)) {
        asked->on_reply = close_unwanted_cursor;
        asked->context = asked->door;
    } else {
        request_destroy(place);
    }
}

void local_requests_cancel(gateway *door, const void *context)
{
    for (size_t at = 0; at < door->deferred.count; at++) {
        request **place = &door->deferred.items[at];
        if (*place && (*place)->on_reply && (*place)->context == context)
            drop(place);
    }
}

void local_requests_withdraw(gateway *door, const void *context)
{
    VECTOR_EACH (each, door->deferred)
        if (*each && (*each)->on_reply && (*each)->context == context)
            request_withdraw(*each);
}

slice local_peer(gateway *door, arena *memory)
{
    /* ZeroMQ's names have five bytes, unless a client picks its own. The random part keeps this one
     * apart from those, and from those of other agents and earlier runs. */
    return slice_of(arena_printf(memory, "%016" PRIx64 ".%" PRIu64, clock_random(door->host->clock),
                                 ++door->local_peers));
}

void local_peer_forget(gateway *door, slice peer)
{
    for (size_t at = 0; at < door->deferred.count; at++) {
        request **place = &door->deferred.items[at];
        if (*place && (*place)->on_reply && slice_equal((*place)->peer, peer))
            drop(place);
    }
    transaction_forget(door, peer);
    for (size_t at = door->cursors.count; at-- > 0;) {
        const cursor *each = door->cursors.items[at];
        if (slice_equal(each->peer, peer) && !each->is_opening_elsewhere)
            local_cursor_close(door, peer, each->id);
    }
}
