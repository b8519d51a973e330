"""Runs LiteRT in a child process, for models that may crash it."""

import faulthandler
import multiprocessing
import warnings


def attempt(function, *arguments, patience=30, **options):
    """The function's result, or the exception that says why there is none."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def child():
        faulthandler.disable()  # The caller expects crashes, so a traceback would only alarm.
        try:
            sender.send(function(*arguments, **options))
        except Exception as error:
            sender.send(RuntimeError(str(error)))

    process = context.Process(target=child)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Of forking beside threads.
        process.start()
    sender.close()
    try:
        if not receiver.poll(patience):
            return TimeoutError("LiteRT does not finish")
        return receiver.recv()
    except EOFError:
        return RuntimeError("LiteRT crashed")
    finally:
        process.kill()
        process.join()
