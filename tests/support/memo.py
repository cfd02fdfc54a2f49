"""Asks a Prometheus whose samples no longer change each question once."""

import pickle
from contextlib import contextmanager

import pytest

from core.sources.store.prometheus import Prometheus


@contextmanager
def asking_once(url):
    """The bot's tests scan one cluster hundreds of times, and nearly every query repeats an earlier one."""
    answers = {}

    def remembered(ask):
        def method(self, *arguments, **options):
            if self.address != url:
                return ask(self, *arguments, **options)
            if (key := (ask, repr(arguments), repr(options))) not in answers:
                answers[key] = pickle.dumps(ask(self, *arguments, **options))
            return pickle.loads(answers[key])

        return method

    with pytest.MonkeyPatch.context() as patch:
        for name in ("instant", "range", "series", "label_names", "label_values"):
            patch.setattr(Prometheus, name, remembered(getattr(Prometheus, name)))
        yield
