#include "topics/gap_tracker.h"

gap_action gap_tracker_step(gap_tracker *self, const batch_header *header, uint32_t *skip)
{
    /* Numbers from two epochs cannot be compared; only the owner knows what lies between. */
    if (header->epoch != self->next.epoch || header->seq > self->next.seq)
        return GAP_FETCH;
    uint64_t behind = self->next.seq - header->seq;
    bool has_news = header->events > 0 ? behind < header->events
                                       : behind == 0 && header->watermark_us > self->watermark_us;
    if (!has_news)
        return GAP_NOTHING_NEW;
    *skip = (uint32_t)behind;
    self->next.seq = header->seq + header->events;
    self->watermark_us = MAX(self->watermark_us, header->watermark_us);
    return GAP_DELIVER;
}
