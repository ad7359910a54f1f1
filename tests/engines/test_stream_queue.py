from tachy_engines.cuda.stream_queue import StreamQueue


class Mark:
    """Anything with an event's two methods."""

    reached = False

    def query(self):
        return self.reached

    def synchronize(self):
        self.reached = True


def parts(name, marks, queued):
    for number, mark in enumerate(marks):
        queued.append(f"{name}{number}")
        yield mark
    queued.append(f"{name} ends")


def test_works_keep_their_order_and_only_waiting_blocks():
    queue, queued = StreamQueue(), []
    a0, a1, a_last, b0, b_last = (Mark() for _ in range(5))
    b_last.reached = True  # From an earlier batch.
    a, b = queue.add(parts("a", [a0, a1], queued), a_last), queue.add(parts("b", [b0], queued), b_last)
    assert not a.done() and not b.done() and queued == ["a0"]
    a0.reached = True
    assert not b.done() and queued == ["a0", "a1"]
    a.wait()
    assert a.done() and not b0.reached and queued == ["a0", "a1", "a ends", "b0"]
    b.wait()
    assert b.done() and queued[-1] == "b ends"


def test_a_work_of_one_part_is_queued_at_once():
    queued, last = [], Mark()
    work = StreamQueue().add(parts("a", [], queued), last)
    assert queued == ["a ends"] and not work.done()
    last.reached = True
    assert work.done()
