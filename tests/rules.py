"""The documented rules for epochs and states as a slow model, and random runs that compare an adapter with it."""

import copy
import json
import pickle
import random
from dataclasses import dataclass, replace
from itertools import islice

import pytest
from catalogue import listed

import idxgen as ig

PLANS = [ig.shuffled(24).batch(2), ig.uniform(24, num_samples=32).batch(2)]


@dataclass(eq=False)
class Spot:
    plan: ig.Plan
    epoch: int
    steps: int = 0
    complete: bool = False


class Refused(Exception):
    pass


class Model:
    def __init__(self, place):
        self.place, self.alone, self.plan = place, place["world_size"] == 1, PLANS[0]
        self.chosen = self.loaded = self.last = None
        self.pending = self.left = self.peeked_since_choice = False
        self.chose_peek = False  # Whether only peeks have used the last set_epoch.
        self.peeks = self.attempts = 0
        self.shown = None  # The pass that has moved since the last call, if one has.

    def batches(self, spot):
        return listed(spot.plan.shard(seed=0, epoch=spot.epoch, **self.place))

    def start(self):
        loaded, last = self.loaded, self.last
        if loaded and self.chosen is not None and self.chosen < loaded.epoch:
            raise Refused("earlier")
        if loaded and (self.chosen == loaded.epoch or (self.chosen is None and not loaded.complete)):
            if loaded.complete:
                return Spot(self.plan, loaded.epoch, 99, True)
            if loaded.plan is not self.plan:
                raise Refused("another plan")
            return replace(loaded)
        if self.chosen is not None or not (loaded or last):
            return Spot(self.plan, self.chosen or 0)
        if loaded or self.alone:
            return Spot(self.plan, (loaded or last).epoch + 1)
        if last.complete or self.left or self.attempts > 1 or self.peeks > 2:
            raise Refused("would be repeated")
        return Spot(self.plan, last.epoch)

    def begin(self, peek=False):
        spot = self.start()
        peek = peek and not spot.complete
        self.chose_peek = peek and (self.pending or self.chose_peek)
        self.peeks = self.peeks + 1 if peek else 0
        self.peeked_since_choice = peek
        if not peek or self.peeks > 2 or (self.alone and not self.loaded):
            self.attempts = self.attempts + 1 if self.last and self.last.epoch == spot.epoch else 1
            self.last, self.loaded, self.pending, self.left = spot, None, False, False
        return spot

    def read(self, spot, count):
        whole = self.batches(spot)
        taken = whole[spot.steps : spot.steps + count]
        spot.steps += len(taken)
        spot.complete = spot.steps >= len(whole)
        return taken

    def standing(self):
        if self.shown:
            return self.shown
        if self.loaded and not (self.pending and self.chosen > self.loaded.epoch):
            return self.loaded
        if self.pending or not self.last:
            return Spot(self.plan, self.chosen or 0)
        return replace(self.last, complete=self.last.complete or self.left)


def check_random_run(build, seed, most_open):
    """`build(plan, rank=, world_size=)` gives an adapter that has a state."""
    dice = random.Random(seed)
    place = dice.choice([{"rank": 0, "world_size": 1}, {"rank": 1, "world_size": 2}])
    real, model = build(PLANS[0], **place), Model(place)
    opened, saved, log = [], [], [place]
    unsure = False  # A peek's batch counts in the state unless a pass is in hand, so a program cannot rely on either.

    def begin(iterator, count, peek=False):
        try:
            spot = model.begin(peek)
        except Refused as refusal:
            with pytest.raises((ValueError, RuntimeError), match=str(refusal)):
                next(iterator)
            return None
        assert listed(islice(iterator, count)) == model.read(spot, count), log
        return spot

    for _ in range(25):
        action = dice.choice(["peek", "break", "whole", "open", "go on", "epoch", "plan", "save", "load", "copy"])
        log.append(action)
        left = None
        if action in ("peek", "break", "whole", "open"):
            try:
                start = model.start()
                left = len(model.batches(start)) - start.steps
            except Refused:
                pass
        if action == "peek":
            hand = None if unsure or model.pending or model.left else model.shown
            is_open = hand in [spot for _, spot in opened if spot] and not hand.complete
            if spot := begin(iter(real), 1, peek=True):
                unsure = not (is_open or (hand and hand.epoch == spot.epoch and model.peeks <= 2))
        elif action in ("break", "whole", "open"):
            iterator = iter(real)
            count = 99 if action == "whole" or (left is not None and left < 3) else dice.randint(2, 3)
            if most_open == 1:
                unsure |= model.left
                opened.clear()
            if spot := begin(iterator, count):
                model.shown, unsure = spot, False
                if action == "open" and count < 99:
                    opened[:] = [*opened, (iterator, spot)][-most_open:]
            del iterator
        elif action == "go on" and opened:
            iterator, spot = opened[number := dice.randrange(len(opened))]
            if spot is None:  # A state was loaded since.
                del opened[number]
                if spot := begin(iterator, 99):
                    model.shown, unsure = spot, False
            elif not spot.complete and not (unsure and most_open == 1):
                assert listed(islice(iterator, 1)) == model.read(spot, 1), log
                model.shown = model.last = spot
                model.pending |= model.chose_peek
                model.peeks, model.peeked_since_choice, unsure = 0, False, False
            del iterator
        elif action == "epoch":
            real.set_epoch(epoch := dice.randrange(4))
            log.append(epoch)
            model.peeked_since_choice = False
            model.chosen, model.pending, model.peeks, model.shown, unsure = epoch, True, 0, None, False
        elif action == "plan":
            real.set_plan(plan := dice.choice(PLANS))
            unsure |= model.peeks > 0
            hand = model.shown or model.last
            goes_on = hand in [spot for _, spot in opened if spot] and not (hand.complete or model.pending)
            model.plan, model.left, model.peeks, model.shown = plan, True, 0, hand if goes_on else None
        elif action == "save" and not unsure:
            saved.append((json.loads(json.dumps(real.state_dict())), replace(model.standing())))
        elif action == "load" and saved:
            state, spot = dice.choice(saved)
            log.append(state)
            if spot.plan is not model.plan and not spot.complete:
                with pytest.raises(ValueError, match="another plan"):
                    real.load_state_dict(state)
                continue
            real.load_state_dict(state)
            model.pending &= not model.peeked_since_choice
            chosen = model.chosen if model.pending else None
            model.chosen, model.loaded, model.last, model.shown = chosen, replace(spot, plan=model.plan), None, None
            model.peeks, model.attempts, model.left, model.chose_peek, unsure = 0, 0, False, False, False
            opened[:] = [(iterator, None) for iterator, _ in opened]
        elif action == "copy":
            real = dice.choice([copy.copy, copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])(real)
            unsure |= model.peeks > 0 or model.left
            opened.clear()
        if not unsure:
            spot, state = model.standing(), real.state_dict()
            position = None if spot.complete else spot.steps * 2 * place["world_size"]
            assert (state["epoch"], None if state["partial"] is None else state["position"]) == (
                spot.epoch,
                position,
            ), log
            assert real.epoch == spot.epoch
