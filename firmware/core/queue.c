#include "queue.h"

static bool is_before(const struct event *a, const struct event *b)
{
    return a->at_ns != b->at_ns ? a->at_ns < b->at_ns : (int32_t)(a->order - b->order) < 0;
}

/* Puts `event` into the binary heap's hole at `index`, moving it up or down to its place. */
static void fill(struct queue *queue, unsigned index, struct event *event)
{
    struct event **heap = queue->heap;
    for (; index && is_before(event, heap[(index - 1) / 2]); index = (index - 1) / 2)
        heap[index] = heap[(index - 1) / 2];
    for (unsigned child; (child = 2 * index + 1) < queue->count; index = child) {
        if (child + 1 < queue->count && is_before(heap[child + 1], heap[child]))
            child++;
        if (!is_before(heap[child], event))
            break;
        heap[index] = heap[child];
    }
    heap[index] = event;
}

static struct event *take_at(struct queue *queue, unsigned index)
{
    struct event *event = queue->heap[index];
    if (index != --queue->count)
        fill(queue, index, queue->heap[queue->count]);
    return event;
}

void queue_add(struct queue *queue, struct event *event)
{
    if (queue->count == QUEUE_CAPACITY)
        core_panic("an event queue is full");
    event->order = queue->added++;
    fill(queue, queue->count++, event);
}

struct event *queue_take(struct queue *queue) { return take_at(queue, 0); }

void queue_cancel(struct queue *queue, const struct flow *flow)
{
    for (unsigned index = queue->count; index--;)
        while (index < queue->count && queue->heap[index]->flow == flow) {
            struct event *event = take_at(queue, index);
            if (event->cancel)
                event->cancel(event);
        }
}
