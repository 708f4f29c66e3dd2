from catalogue import stream

import idxgen as ig


def test_a_schedule_counts_epochs_from_first_use():
    laps = ig.cycle(5, num_samples=3, shuffle=False)
    plan = ig.schedule([ig.sequential([4, 4, 4]), laps])
    assert stream(plan, 3).tolist() == [4, 4, 4, 0, 1, 2, 3, 4, 0]
    assert stream(ig.schedule([laps, laps, ig.sequential([4, 4, 4]), laps]), 4).tolist() == [
        0,
        1,
        2,
        3,
        4,
        0,
        4,
        4,
        4,
        0,
        1,
        2,
    ]


def test_stages_have_seeds_of_their_own():
    orders = stream(ig.schedule([ig.shuffled(30), ig.sequential(30), ig.shuffled(30)]), 4).reshape(4, 30)
    assert len(set(map(tuple, orders))) == 4
