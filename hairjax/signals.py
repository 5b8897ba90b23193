"""Holding back a request to stop until the work in hand is saved."""

import signal
import threading

STOP_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGUSR2") if hasattr(signal, n)]
"""Ctrl-C, a polite kill, and submitit's notice of pre-emption."""


class HeldSignals:
    """Holds a stop signal back until `deliver`. A second Ctrl-C acts at once."""

    def __enter__(self) -> "HeldSignals":
        self.number = 0
        is_main_thread = threading.current_thread() is threading.main_thread()
        self._handlers = {n: signal.signal(n, self._hold) for n in STOP_SIGNALS if is_main_thread}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        held, self.number = self.number, 0  # The handler may raise, and so bring us here again.
        if held:
            signal.raise_signal(held)

    def _hold(self, number: int, _: object) -> None:
        if self.number == number == signal.SIGINT:
            raise KeyboardInterrupt
        # Slurm follows SIGUSR2 with a SIGTERM that submitit ignores, so the first must stand.
        if self.number != getattr(signal, "SIGUSR2", None):
            self.number = number

    def deliver(self, number: int) -> None:
        """Let the signal act. If its handler returns, as submitit's may, the work goes on."""
        self.number = number
        self.__exit__()
        self.__enter__()
