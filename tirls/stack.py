"""Room for recursion: syntax trees and expressions may be thousands of levels deep."""

import contextvars
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")

_STACK_BYTES = 256 << 20  # address space only; pages are touched as the recursion reaches them
_FRAMES = 120_000
_CHUNK_SLOTS = 1 << 15  # room for about a thousand frames
_local = threading.local()
_lock = threading.Lock()
_users = 0
_outer_limit = 0


def with_deep_stack(work: Callable[[], _T]) -> _T:
    """Run `work` where it may recurse `_FRAMES` deep, and return its result or raise its exception.

    The doors of the library call this once, so the code behind them recurses plainly.
    """
    if getattr(_local, "deep", False):
        return work()
    results: list[_T] = []
    errors: list[BaseException] = []
    context = contextvars.copy_context()

    def run() -> None:
        _local.deep = True
        try:
            results.append(context.run(_in_one_chunk, work))
        except BaseException as error:
            errors.append(error)
        finally:
            _leave()

    thread = threading.Thread(target=run, name="tirls", daemon=True)
    _enter(thread)
    thread.join()
    if errors:
        raise errors.pop()
    return results[0]


def _in_one_chunk(work: Callable[[], _T]) -> _T:
    """CPython keeps frames in chunks of 16 KiB, and maps and unmaps one each time that a call crosses their border.

    A hot loop that happens to lie there takes nearly twice as long. This frame claims a large chunk, whose size is
    rounded up to a power of two, and the frames above it use the rest.
    """
    return work()


_in_one_chunk.__code__ = _in_one_chunk.__code__.replace(co_stacksize=_CHUNK_SLOTS)


def _enter(thread: threading.Thread) -> None:
    global _users, _outer_limit
    with _lock:
        if _users == 0:
            _outer_limit = sys.getrecursionlimit()
            sys.setrecursionlimit(max(_FRAMES, _outer_limit))
        _users += 1
        usual = threading.stack_size(_STACK_BYTES)
        try:
            thread.start()
        finally:
            threading.stack_size(usual)


def _leave() -> None:
    global _users
    with _lock:
        _users -= 1
        if _users == 0:
            sys.setrecursionlimit(_outer_limit)
