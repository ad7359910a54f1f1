"""Batches clips and live chunks from every caller onto the devices."""

from tachy.scheduler.clip_queue import Priority
from tachy.scheduler.interface import AnyScheduler, AnySlot
from tachy.scheduler.live_slot import LiveSlot, SlotsFull
from tachy.scheduler.replica import BatchReport
from tachy.scheduler.scheduler import Scheduler

__all__ = ["AnyScheduler", "AnySlot", "BatchReport", "LiveSlot", "Priority", "Scheduler", "SlotsFull"]
