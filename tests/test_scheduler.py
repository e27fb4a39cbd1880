from runwatch.scheduler import Schedule, backoff_s


def waits(schedule, durations):
    """The wait after each run, when each begins as soon as it is due."""
    now, found = 0, []
    for took in durations:
        schedule.record(now, now + took)
        found.append(schedule.wait_s(now + took))
        now += took + found[-1]
    return found


def test_the_wait_follows_the_cost_within_its_limits():
    schedule = Schedule(every_s=2, cost_factor=4, longest_s=30)
    assert schedule.is_due(0)
    assert waits(schedule, [0, 1, 100, 1]) == [2, 4, 30, 4]


def test_a_burst_is_prompt_and_is_earned_again_by_idling():
    schedule = Schedule(every_s=5, burst_s=10)
    assert waits(schedule, [0] * 4) == [0, 0, 5, 5]
    schedule.record(1_000, 1_000)
    assert schedule.is_due(1_000)


def test_backoff_doubles_up_to_its_limit():
    assert [backoff_s(n) for n in (0, 1, 5, 6, 10**6)] == [1, 2, 32, 60, 60]
